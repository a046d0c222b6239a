"""Random streams, each derived from (seed, purpose, block) and never from a global generator."""

import zlib

import numpy as np
import torch

from bounded_sde.errors import BsdeError


def numpy_stream(seed: int, purpose: str, block: int = 0) -> np.random.Generator:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise BsdeError(f"seed: expected an integer from 0 up, got {seed!r}")
    sequence = np.random.SeedSequence(int(seed), spawn_key=(zlib.crc32(purpose.encode()), block))
    return np.random.Generator(np.random.SFC64(sequence))


def torch_stream(source: np.random.Generator, device: torch.device) -> torch.Generator:
    """A stream on the device, seeded from `source`."""
    return torch.Generator(device).manual_seed(int(source.integers(2**63)))
