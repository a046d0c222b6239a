"""Running one part of a jump over a block of particles, as plain PyTorch or as a compiled loop."""

import logging
import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from bounded_sde.sampling.noise import Draws, Noise, StreamNoise, hashed_words
from bounded_sde.sampling.tracing import trace

log = logging.getLogger(__name__)
KEYS = 4
_COMPILING = threading.Lock()


class Kernel:
    """A function from noise and rows, each [particle], to rows. The first `stacked` of those come as one tensor."""

    def __init__(self, function: Callable[..., list[Tensor]], stacked: int = 0):
        self._function, self._stacked = function, stacked
        self._loop: Callable[..., list[Tensor]] | None = None
        self._tried = False

    def __call__(self, stream: torch.Generator, rows: Sequence[Tensor], compiled: bool) -> list[Tensor]:
        with _COMPILING:  # or a second thread would run uncompiled meanwhile, and draw other noise
            if compiled and not self._tried:
                self._compile(rows)
        if compiled and self._loop is not None:
            keys = torch.randint(-(2**31), 2**31, (KEYS,), generator=stream).tolist()
            return self._loop(keys, rows)
        outputs = self._function(StreamNoise(stream, len(rows[0])), *rows)
        return [torch.stack(outputs[: self._stacked]), *outputs[self._stacked :]] if self._stacked else outputs

    def keyed(self, position: Tensor, *inputs: Tensor) -> list[Tensor]:
        """The function as it is compiled: its noise follows from each particle's position and from the keys."""
        noise: Draws = Noise(hashed_words(position, inputs[:KEYS]), torch.float32)
        return self._function(noise, *inputs[KEYS:])

    def _compile(self, rows: Sequence[Tensor]) -> None:
        self._tried = True
        from bounded_sde.sampling.loops import Loop  # small jobs need not wait for LLVM to load

        inputs = [*(torch.zeros(2, dtype=torch.int32) for _ in range(1 + KEYS)), *(row[:1].repeat(2) for row in rows)]
        try:
            program, constants = trace(self.keyed, inputs)
            self._loop = Loop(program, constants, KEYS, self._stacked)
        except NotImplementedError as error:  # an unusual chart
            log.warning("running the surrogate uncompiled, which is slower: %s", error)
