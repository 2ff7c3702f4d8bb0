"""Explores a CSV file with pandas over several cells, and saves the plot that comes back.

Usage: python plot_csv.py [PICTURE]. The system's Python needs pandas and matplotlib.
"""

import sys
from pathlib import Path

import statesandbox as ss

SALES = """\
month,region,units
2025-01,north,120
2025-01,south,80
2025-02,north,135
2025-02,south,95
2025-03,north,128
2025-03,south,122
2025-04,north,150
2025-04,south,161
"""

CELLS = [
    "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales.shape",
    "units = sales.pivot(index='month', columns='region', values='units')\nunits",
    "axes = units.plot.bar(title='Units sold', ylabel='units', rot=0)",
]

CONFIG = {"pools": {"default": {"min": 1, "interpreters": ["python"], "preload": ["pandas"]}}}


def main() -> None:
    picture = Path(sys.argv[1] if len(sys.argv) > 1 else "sales.png")
    with ss.Runtime(config=CONFIG) as runtime, runtime.sandbox() as sandbox:
        sandbox.files.write("sales.csv", SALES)
        for code in CELLS:
            cell = sandbox.run_code(code)
            if cell.error:
                sys.exit(cell.error.traceback)
            if cell.value:
                print(cell.value)
            for output in cell.outputs:
                if isinstance(png := output.get("image/png"), bytes):
                    picture.write_bytes(png)
                    print(f"saved {picture}")


if __name__ == "__main__":
    main()
