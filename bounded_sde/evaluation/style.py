"""One look for every figure."""

import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.text import Text

# Okabe and Ito's palette, which is safe for the colour-blind.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
REFERENCE, MODEL = COLOURS[:2]


def styled() -> AbstractContextManager[Any]:
    return matplotlib.rc_context(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 10,
            "font.size": 9.5,
            "legend.frameon": False,
            "legend.fontsize": 8.5,
            "savefig.dpi": 130,
        }
    )


def panels(
    rows: int, columns: int, width: float = 3.6, height: float = 2.9, **options: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def wrapped_panels(count: int, columns: int = 3) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    figure, axes = panels(-(-count // columns), columns)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def rendered(figure: Figure, kind: str = "png", mathematics: bool = False) -> bytes:
    """Without `mathematics`, dollar signs in a user's names stay text."""
    for text in figure.findobj(Text):
        if text.get_text() and "mathdefault" not in text.get_text():  # ticks of log axes need it
            text.set_parse_math(mathematics)
    image = io.BytesIO()
    figure.savefig(image, format=kind)
    return image.getvalue()
