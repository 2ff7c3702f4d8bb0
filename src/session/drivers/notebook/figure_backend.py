"""The matplotlib backend of cells: Agg under another name, since libraries skip `show` on Agg."""

import importlib

from .figures import show_open_figures

FigureCanvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
show = show_open_figures
