"""Sparing the garbage collector work that frees nothing, which is a tenth of a short command's time."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def skip_at_exit() -> None:
    """Not for a stage that may compile: Triton would report its objects as leaked."""
    atexit.register(gc.freeze)


@contextmanager
def paused() -> Iterator[None]:
    """For loading libraries, whose many objects all stay."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
