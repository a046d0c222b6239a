"""A random stream for each particle, cheap enough to live inside the fused step.

The generator is Blackman and Vigna's xoshiro128+. Since its state
travels with the particle, a path does not depend on its neighbours, nor on when exited ones are dropped.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from bounded_sde.sampling.polynomials import half_circle, log_of_uniform


def seed_words(count: int, stream: torch.Generator) -> Tensor:
    """[4, particle] of int32 state."""
    return torch.randint(-(2**31), 2**31, (4, count), generator=stream, device=stream.device, dtype=torch.int32)


def hashed_words(position: Tensor, keys: Sequence[Tensor]) -> list[Tensor]:
    """A word of state for each key, unrelated from one position to the next."""
    scrambled = _scramble(position)
    return [_scramble(scrambled ^ key) for key in keys]


def _scramble(word: Tensor) -> Tensor:
    """The last stage of MurmurHash3: a one-to-one map in which each bit affects all."""
    for shift, factor in ((16, 0x85EBCA6B - 2**32), (13, 0xC2B2AE35 - 2**32)):
        word = (word ^ _shift_right(word, shift)) * factor
    return word ^ _shift_right(word, 16)


def _shift_right(word: Tensor, places: int) -> Tensor:
    """The mask turns PyTorch's arithmetic shift into a logical one."""
    return (word >> places) & (2 ** (32 - places) - 1)


def _uniform(word: Tensor) -> Tensor:
    return (word >> 9).to(torch.float32) * 2.0**-23 + (0.5 + 2.0**-24)


class Noise:
    def __init__(self, words: Sequence[Tensor], dtype: torch.dtype):
        self.words = list(words)
        self._dtype = dtype
        self._halves: list[Tensor] = []
        self._scraps: list[Tensor] = []  # words whose last byte is unused

    def bits(self) -> Tensor:
        a, b, c, d = self.words
        mixed_c, mixed_d = c ^ a, d ^ b
        rotated = (mixed_d << 11) | _shift_right(mixed_d, 21)
        self.words = [a ^ mixed_d, b ^ mixed_c, mixed_c ^ (b << 9), rotated]
        return a + d

    def uniform(self) -> Tensor:
        """On (0, 1), with 23 bits."""
        return _uniform(self.bits())

    def coarse_uniform(self) -> Tensor:
        """On (-1/2, 1/2), at the midpoints of 65,536 cells: plenty for an angle or one decision."""
        if not self._halves and len(self._scraps) > 1:
            self._halves = [(self._scraps.pop() << 24 >> 16) | (self._scraps.pop() & 0xFF)]
        elif not self._halves:
            word = self.bits()
            self._halves = [(word << 16) >> 16, word >> 16]
        return self._halves.pop().to(torch.float32) * 2.0**-16 + 2.0**-17

    def log_uniform(self) -> Tensor:
        """The logarithm of a coarse draw from (0, 1)."""
        return log_of_uniform(self.coarse_uniform() + 0.5, rough=True)

    def normals(self, count: int, variance: float = 1.0) -> list[Tensor]:
        """By Box and Muller's transform. The radius has 23 bits, which reach 5.8 standard deviations.

        The angle covers half the circle, where short polynomials will do, and one more bit picks the half.
        """
        draws: list[Tensor] = []
        while len(draws) < count:
            word = self.bits()
            self._scraps.append(word)
            radius = (-2 * variance * log_of_uniform(_uniform(word)).to(self._dtype)).sqrt()
            sine, cosine = half_circle(self.coarse_uniform())
            draws.append(radius * sine)
            if len(draws) < count:
                draws.append(radius * (cosine.view(torch.int32) ^ (word >> 8 << 31)).view(torch.float32))
        return draws


class StreamNoise:
    """Draws from one stream for all particles, which is the faster way where nothing is compiled."""

    def __init__(self, stream: torch.Generator, particles: int):
        self._stream, self._particles = stream, particles

    def uniform(self) -> Tensor:
        return torch.rand(self._particles, generator=self._stream, device=self._stream.device)

    def normals(self, count: int) -> list[Tensor]:
        return list(torch.randn(count, self._particles, generator=self._stream, device=self._stream.device))


type Draws = Noise | StreamNoise
