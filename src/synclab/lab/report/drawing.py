"""The style that all plots share, and how a plot becomes SVG, PDF, PNG and CSV."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from synclab.lab.files import replacing, write_text
from synclab.lab.plain_tables import as_csv
from synclab.lab.report.colours import PALETTE

FORMAT = 1
WIDTH = 9.0
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
    # Names are the user's text, not formulae.
    "text.parse_math": False,
    "svg.hashsalt": "synclab",
    "svg.fonttype": "none",
    # Many publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
}
MARKERS = "osD^vP*X"
_DOTS_AN_INCH = 200


@dataclass(frozen=True)
class Plot:
    """A figure with its data."""

    figure: Figure
    rows: list[dict[str, Any]]
    """The numbers that the figure shows, for the exported CSV."""


def svg_plot(draw: Callable[..., Figure]) -> Callable[..., str]:
    """A decorator that makes a function draw in the shared style, and return its figure as SVG."""

    @wraps(draw)
    def drawn(*arguments: object) -> str:
        with mpl.rc_context(_STYLE):
            return _svg(draw(*arguments))

    return drawn


def as_svg(draw: Callable[..., Plot], *arguments: object) -> str:
    """Call ``draw(*arguments)`` in the shared style, and return its figure as SVG."""
    with mpl.rc_context(_STYLE):
        return _svg(draw(*arguments).figure)


def export(stem: Path, draw: Callable[..., Plot], *arguments: object) -> None:
    """Call ``draw(*arguments)`` in the shared style, and write the four files beside ``stem``."""
    with mpl.rc_context(_STYLE):
        plot = draw(*arguments)
        write_text(stem.with_suffix(".svg"), _svg(plot.figure))
        plot.figure.set_layout_engine("none")
        with replacing(stem.with_suffix(".pdf")) as draft:
            plot.figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
        with replacing(stem.with_suffix(".png")) as draft:
            plot.figure.savefig(draft, format="png", dpi=_DOTS_AN_INCH)
    write_text(stem.with_suffix(".csv"), as_csv([row | {"format": FORMAT} for row in plot.rows]))


def colour(index: int) -> str:
    """The palette's colour for a rank or the like. Algorithms get theirs from ``colours_of``."""
    return PALETTE[index % len(PALETTE)]


def canvas(height: float) -> tuple[Figure, Axes]:
    """A figure of the page's width with one pair of axes. The height is in inches."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.add_subplot()


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
