"""`python -m statesandbox.cli`."""

from . import main

main()
