"""model.h5."""

from pathlib import Path

import torch

from bounded_sde.errors import BsdeError
from bounded_sde.files.atomic import replacing
from bounded_sde.files.hdf5 import read_tree, write_tree
from bounded_sde.sampling.surrogate import Surrogate


def load_model(path: str | Path, device: str | torch.device = "auto", compile: bool | str = "auto") -> Surrogate:
    """A trained surrogate. The file holds data only, so loading it runs no code."""
    tree = read_tree(path, "model")
    try:
        return Surrogate(tree, device, compile)
    except (KeyError, TypeError) as error:
        raise BsdeError(f"{path}: the model is damaged ({error!r})") from None


def save_model(model: Surrogate, path: str | Path) -> None:
    with replacing(Path(path)) as partial:
        write_tree(partial, "model", model.tree)
