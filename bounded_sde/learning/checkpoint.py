"""Saving a training run part-way, so that a rerun continues it and ends with the same weights."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

SECONDS_BETWEEN = 15


class Shelf(NamedTuple):
    """Somewhere to keep one tree of plain data. `load` gives None if nothing is there."""

    load: Callable[[], dict[str, Any] | None]
    save: Callable[[dict[str, Any]], None]


@dataclass
class Checkpoint:
    shelf: Shelf
    picks: np.random.Generator
    stream: torch.Generator
    _saved_at: float = field(default_factory=time.monotonic)

    def offer(self, tensors: Sequence[Tensor], progress: list[Any]) -> None:
        """Save, if it is time to."""
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN:
            arrays = {str(i): tensor.detach().cpu().numpy() for i, tensor in enumerate(tensors)}
            streams = {"picks": self.picks.bit_generator.state, "stream": self.stream.get_state().numpy()}
            self.shelf.save({"tensors": arrays, "progress": progress, **streams})
            self._saved_at = time.monotonic()

    def restore(self, tensors: Sequence[Tensor]) -> list[Any] | None:
        """Put back `tensors` and both random streams, and return the progress; None if nothing was saved."""
        if (tree := self.shelf.load()) is None:
            return None
        for i, tensor in enumerate(tensors):
            tensor.detach().copy_(torch.as_tensor(tree["tensors"][str(i)]))
        self.picks.bit_generator.state = tree["picks"]
        self.stream.set_state(torch.from_numpy(tree["stream"]))
        return tree["progress"]
