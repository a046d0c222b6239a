"""Column names and labels, compared as people mean them."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from bounded_sde.errors import BsdeError, suggest


def plain(label: object) -> str:
    """One spelling for labels that differ only in case, spacing or the way a number is written.

    >>> plain(" Track ID"), plain("# track_id"), plain("1.0"), plain(True)
    ('track_id', 'track_id', '1', '1')
    """
    text = unicodedata.normalize("NFKC", label.decode() if isinstance(label, bytes) else str(label))
    with suppress(ValueError):
        return f"{float(text):.17g}"
    # NumPy starts a header with #, and spreadsheets mark text with an apostrophe.
    text = "_".join(text.lstrip("#' ").rstrip(". ").casefold().split())
    return {"true": "1", "false": "0"}.get(text, text)


def matches(name: str, names: Sequence[str]) -> list[int]:
    """The positions of `name`; an exact spelling wins, since x and X may both be there."""
    exact = [index for index, other in enumerate(names) if other.strip() == name]
    return exact or [index for index, other in enumerate(names) if plain(other) == plain(name)]


def locate(name: str, names: Sequence[str], key: str) -> list[int]:
    if found := matches(name, names):
        return found
    raise BsdeError(f"{key}: there is no column or variable {name!r}; {suggest(name, names)}")
