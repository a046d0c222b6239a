"""KORC's output: a group for each snapshot, in which a particle's index is its id."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from bounded_sde.errors import BsdeError, check_choice
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.status import read_status
from bounded_sde.files.tracks.table import Table, from_grid

ALIASES = {"x": "X_0", "y": "X_1", "z": "X_2", "R": "Y_0", "phi": "Y_1", "Z": "Y_2"}


def read(path: Path, settings: Settings) -> Table:
    with h5py.File(path, "r") as file:
        snapshots = [file[name] for name in sorted(filter(str.isdigit, file), key=int)]
        species = [name.removeprefix("spp_") for name in snapshots[0] if name.startswith("spp_")]
        if settings.species is None and len(species) != 1:
            raise BsdeError(f"{KEY}.species is missing; choose from: {', '.join(species)}")
        number = check_choice(settings.species or species[0], species, f"{KEY}.species")
        groups = [snapshot[f"spp_{number}"] for snapshot in snapshots]
        parts: dict[str, tuple[str, int | slice]] = {}
        for name, values in groups[0].items():
            if values.ndim == 1:
                parts[name] = name, slice(None)
            else:
                parts |= {f"{name}_{axis}": (name, axis) for axis in range(len(values))}
        parts |= {alias: parts[name] for alias, name in ALIASES.items() if name in parts}

        def grid(name: str, key: str) -> np.ndarray:
            dataset, part = parts[check_choice(name, parts, key)]
            return np.stack([group[dataset][part] for group in groups], axis=1)

        time = np.array([np.ravel(snapshot["time"])[0] for snapshot in snapshots])
        state = [grid(name, "case.state") for name in settings.names]
        # A particle stops moving when it is lost (flagCon) or thermalised (flagCol).
        moving = np.ones(state[0].shape, bool)
        for flag in {"flagCon", "flagCol"} & set(parts):
            moving &= grid(flag, KEY) != 0
        moved = np.pad(moving[:, :-1], ((0, 0), (1, 0)))
        used, status = moving | moved, None
        if settings.exit in (None, "column"):
            column = settings.exit_column or "flagCon"
            values = grid(column, f"{KEY}.exit.column")
            declared = {0: 0, 1: 1} if column.startswith("flag") else None
            status = read_status(column, values, settings, declared, stays=["1"])
            status.ending[~used] = 0
    table = from_grid("korc", time, [np.where(used, column, np.nan) for column in state], status).unpadded()
    # A slot that is filled again holds a new particle.
    births = moving & ~moved
    particle = np.cumsum(births).reshape(births.shape) - 1
    return replace(table, track=particle[table.track, np.searchsorted(time, table.time)], ids=np.nonzero(births)[0])
