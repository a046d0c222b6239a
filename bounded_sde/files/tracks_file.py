"""Imported tracks as an artifact."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from bounded_sde.core.tracks import Tracks
from bounded_sde.files.hdf5 import read_tree, write_tree

KIND = "tracks"


def write_tracks(path: Path, tracks: Tracks, notes: Mapping[str, Any]) -> None:
    write_tree(path, KIND, {**{field.name: getattr(tracks, field.name) for field in fields(Tracks)}, **notes})


def read_tracks(path: Path) -> Tracks:
    tree = read_tree(path, KIND)
    tree["walls"] = tuple(tree["walls"])
    return Tracks(**{field.name: tree[field.name] for field in fields(Tracks)})
