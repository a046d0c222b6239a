"""Users' trajectory files. Each reader yields a `Table`, and `pairing` turns a table into runs."""

from bounded_sde.files.tracks.importer import import_tracks
from bounded_sde.files.tracks.sources import source_files

__all__ = ["import_tracks", "source_files"]
