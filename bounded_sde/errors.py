"""The errors that a user can mend, and the checks that most inputs share."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class BsdeError(ValueError):
    """Bad input or a refused job. The message is one line that names the cause and the setting."""


class ExtrapolationError(BsdeError):
    """A model was asked about states, parameters or times far from those that it was trained on."""


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = list(known)
    close = difflib.get_close_matches(str(name), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from: {', '.join(known) or '(none)'}"


def check_choice(value: Any, choices: Iterable[str], key: str) -> str:
    choices = list(choices)
    if value not in choices:
        raise BsdeError(f"{key}: unknown value {value!r}; {suggest(value, choices)}")
    return str(value)


def check_keys(spec: Any, key: str, required: Iterable[str] = (), optional: Iterable[str] = ()) -> None:
    """Refuse anything but a mapping that has every required key and no unknown one."""
    required = list(required)
    known = [*required, *optional]
    if not isinstance(spec, Mapping):
        raise BsdeError(f"{key}: expected a mapping with the keys {', '.join(known)}, got {spec!r}")
    for name in spec:
        if name not in known:
            raise BsdeError(f"{key}.{name}: unknown key; {suggest(name, known)}")
    for name in required:
        if spec.get(name) is None:
            raise BsdeError(f"{key}.{name} is missing; add it")


def check_list(value: Any, key: str, length: int | None = None, of: str = "entries") -> list[Any]:
    if not isinstance(value, list | tuple) or (length is not None and len(value) != length):
        raise BsdeError(f"{key}: expected a list of {f'{length} ' if length else ''}{of}, got {value!r}")
    return list(value)
