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


class Noise:
    def __init__(self, words: Sequence[Tensor], dtype: torch.dtype):
        self.words = list(words)
        self._dtype = dtype
        self._halves: list[Tensor] = []
        self._scraps: list[Tensor] = []  # words whose last byte is unused

    def bits(self) -> Tensor:
        a, b, c, d = self.words
        mixed_c, mixed_d = c ^ a, d ^ b
        # The mask turns PyTorch's arithmetic shift into a logical one.
        rotated = (mixed_d << 11) | ((mixed_d >> 21) & 0x7FF)
        self.words = [a ^ mixed_d, b ^ mixed_c, mixed_c ^ (b << 9), rotated]
        return a + d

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
            uniform = (word >> 9).to(torch.float32) * 2.0**-23 + (0.5 + 2.0**-24)
            radius = (-2 * variance * log_of_uniform(uniform).to(self._dtype)).sqrt()
            sine, cosine = half_circle(self.coarse_uniform())
            draws.append(radius * sine)
            if len(draws) < count:
                draws.append(radius * (cosine.view(torch.int32) ^ (word >> 8 << 31)).view(torch.float32))
        return draws
