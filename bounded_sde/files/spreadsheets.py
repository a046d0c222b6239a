"""Cells that a spreadsheet shows and does not run."""

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def as_text(cell: Any) -> Any:
    """Text that starts like a formula gets a leading quote.

    >>> as_text("=1+1"), as_text("-2.5e3"), as_text(3)
    ("'=1+1", '-2.5e3', 3)
    """
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
