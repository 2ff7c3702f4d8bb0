"""What `display` and the libraries' `show` put in a cell's outputs."""

import importlib.util
import json
import struct

import pytest
from cell_fixtures import *  # noqa: F403
from cell_fixtures import succeeding

PNG = b"\x89PNG\r\n\x1a\n"
GIF = b"GIF89a\x01\x00\x01\x00\x00\x00\x00;"


@pytest.fixture
def library(rt):
    """`library(name, ...)` gives `run` for a sandbox with this Python, which must have those."""

    def claim(*names):
        for name in names:
            if not importlib.util.find_spec(name):
                pytest.skip(f"{name} is not installed")
        return succeeding(rt.sandbox(tools=["python"]))

    return claim


def kinds(cell):
    return [list(output) for output in cell.outputs]


def skip_with_ipython(box):
    if box.run("python3 -c 'import IPython'").ok:
        pytest.skip("the system's Python has IPython")


def check_ipython_display(run):
    run("from IPython.display import *\nimport IPython.display as ipd")
    run(f"open('a.gif', 'wb').write({GIF!r})")
    cell = run(
        "display(HTML('<b>a</b>'), Markdown('# b'), [1])\n"
        f"ipd.display(Image({PNG!r}), Image('a.gif'), Image(filename='a.gif'))\n"
        "display({'text/x': 'raw'}, raw=True)\ndisplay_html('<i>', raw=True)\n"
        "display(JSON({'a': 1}))\nMath('x')"
    )
    assert cell.stdout == ""
    assert cell.outputs == [
        {"text/html": "<b>a</b>"},
        {"text/markdown": "# b"},
        {"text/plain": "[1]"},
        {"image/png": PNG},
        {"image/gif": GIF},
        {"image/gif": GIF},
        {"text/x": "raw"},
        {"text/html": "<i>"},
        {"application/json": '{"a": 1}'},
        {"text/latex": r"$\displaystyle x$"},
    ]
    cell = run(
        "display(1)\nclear_output()\nh = display(2, display_id=True)\ndisplay(3)\nh.update(4)"
    )
    assert cell.outputs == [{"text/plain": "4"}, {"text/plain": "3"}]
    assert run("h.update(5)").outputs == [{"text/plain": "5"}]
    assert "audio/wav;base64,UklGR" in run("Audio([0, 1], rate=8000)").outputs[0]["text/html"]
    assert 'src="a.html"' in run("IFrame('a.html', 1, 2)").outputs[0]["text/html"]
    cell = run("class Own:\n    def _ipython_display_(self): display(HTML('own'))\nOwn()")
    assert cell.outputs == [{"text/html": "own"}]


def test_ipythons_display_works_without_ipython(box, run):
    skip_with_ipython(box)
    check_ipython_display(run)


def test_ipythons_display_works_with_ipython(library):
    run = library("IPython")
    check_ipython_display(run)
    assert "site-packages" in run("ipd.__file__").value


def test_the_stand_in_is_hidden_from_libraries_and_gives_way_to_an_install(box, run):
    skip_with_ipython(box)
    site = box.run("python3 -m site --user-site").stdout.strip()
    box.files.write(f"{site}/curious.py", "import IPython")
    assert box.run_code("import curious").error.name == "ModuleNotFoundError"
    run("import IPython.display")
    box.files.write(f"{site}/IPython/__init__.py", "installed = True")
    assert run("import IPython\nIPython.installed").value == "True"


def test_libraries_do_not_take_a_cell_for_a_notebook(library):
    run = library("IPython", "rich", "tqdm")
    run("import IPython\nassert get_ipython() is IPython.get_ipython() is not None\n%pwd")
    assert run("import rich, rich.pretty\nrich.pretty.install()\nrich.print('a')").stdout == "a\n"
    assert "2/2" in run("from tqdm.auto import tqdm\nlist(tqdm('ab'))").stderr
    asks = "exec('import IPython; print(IPython.get_ipython())', {'__name__': 'library'})"
    assert run(asks).stdout == "None\n"


@pytest.mark.parametrize("python", ["system", "venv"])
def test_matplotlib_shows_each_figure_once(library, sb, need, python):
    need("/usr/lib/python3/dist-packages/matplotlib")
    run = succeeding(sb) if python == "system" else library("matplotlib")
    run("%matplotlib inline\nfrom IPython.display import display\nimport matplotlib.pyplot as plt")
    for code, count in {
        "fig, ax = plt.subplots(); fig.show(); plt.close(fig)": 1,
        "fig, ax = plt.subplots(); fig.show(); assert plt.gcf() is fig; plt.savefig('a.png')": 1,
        "fig, ax = plt.subplots(); fig.show(); ax.plot([1, 2]);": 2,
        "fig, ax = plt.subplots(); display(fig)": 1,
        "plt.Figure().show()": 1,
        "%%capture\nplt.plot([1])": 0,
        "plt.switch_backend('Agg'); plt.plot([1]); plt.show(); plt.close()": 1,
    }.items():
        cell = run(code)
        assert (kinds(cell), cell.stderr) == ([["image/png"]] * count, ""), code

    def width():
        return struct.unpack(">I", run("plt.plot([1]);").outputs[0]["image/png"][16:20])[0]

    plain = width()
    run("%config InlineBackend.figure_format = 'retina'")
    assert width() > 1.9 * plain
    cell = run("%config InlineBackend.figure_formats = ['svg']\nplt.plot([1]);")
    assert "<svg" in cell.outputs[0]["image/svg+xml"]


def test_pillow_shows_an_image(library):
    run = library("PIL")
    cell = run("from PIL import Image\nfor m in 'RGB', 'CMYK', 'F': Image.new(m, (3, 2)).show()")
    assert [output["image/png"][16:24] for output in cell.outputs] == [struct.pack(">II", 3, 2)] * 3


def test_seaborn_shows_its_plots(sb, need):
    need("/usr/lib/python3/dist-packages/seaborn")
    run = succeeding(sb)
    run("import seaborn as sns, seaborn.objects as so")
    for code in ("sns.displot([1, 2])", "so.Plot(x=[1], y=[2]).add(so.Dot()).show()"):
        assert kinds(run(code)) == [["image/png"]], code


def test_plotly_shows_a_figure(library):
    run = library("plotly")
    run("import plotly.graph_objects as go, plotly.io as pio\nfig = go.Figure(go.Bar(y=[41, 42]))")
    for code in ("fig.show()", "fig", "pio.show(fig.to_dict())", "fig.show(renderer='browser')"):
        cell = run(code)
        [output] = cell.outputs
        assert json.loads(output["application/vnd.plotly.v1+json"])["data"][0]["y"] == [41, 42]
        assert "Plotly.newPlot" in output["text/html"]
        assert (cell.stdout, cell.truncated) == ("", False)


def test_altair_shows_a_chart(library):
    run = library("altair")
    run("import altair as alt\nchart = alt.Chart(alt.Data(values=[{'n': 4242}])).mark_bar()")
    for code in ("chart.show()", "chart"):
        [output] = run(code).outputs
        assert "4242" in output["text/html"]


def test_bokeh_shows_a_plot(library):
    run = library("bokeh")
    run("from bokeh.plotting import *\np = figure(title='Sales')\np.line([1], [2]);")
    assert "Sales" in run("output_notebook()\nshow(p)").outputs[0]["text/html"]
    cell = run("output_file('p.html')\nshow(p)\n'Sales' in open('p.html').read()")
    assert (kinds(cell), cell.value) == ([["text/html"]], "True")


def test_folium_shows_a_map(sb, need):
    need("/usr/lib/python3/dist-packages/folium")
    cell = succeeding(sb)("import folium\nfolium.Map([48.125, 2]).show_in_browser()")
    assert "48.125" in cell.outputs[0]["text/html"]
