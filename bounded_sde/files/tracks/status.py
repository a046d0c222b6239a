"""Exit records, as a status column marks them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bounded_sde.files.tracks.names import plain
from bounded_sde.files.tracks.settings import Settings
from bounded_sde.files.tracks.table import EXIT, FIRST_WALL, Status


def read_status(
    column: str,
    values: np.ndarray,
    settings: Settings,
    meanings: Mapping[Any, object] | None = None,
    stays: Collection[str] = (),
) -> Status:
    """Mark the values that the case lists or, without a list, all but the format's own `stays`."""
    if meanings is None:
        meanings = {value: value for value in np.unique(values).tolist() if value == value}
    listed = [plain(value) for value in settings.exit_values]
    walls = {plain(wall): FIRST_WALL + index for index, wall in enumerate(settings.domain.walls)}
    ending = np.zeros(values.shape, np.int16)
    labels, exits = [], []
    for value, meaning in meanings.items():
        label = plain(meaning)
        labels.append(label)
        if label in listed if settings.exit_column else label not in stays:
            ending[values == value] = walls.get(label, EXIT)
            exits.append(label)
    return Status(ending, column, labels, exits)
