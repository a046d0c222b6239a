"""Nanoseconds per particle step: our simulator with its walls, and peers without any."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import lineax
import numpy as np
import torch
import torchsde
from common import seconds

import bounded_sde as bs

PATHS = 200_000


def cellular(xp: Any, erf: Callable, x1: Any, x2: Any) -> tuple[list, list]:
    drift = [-5 * math.pi * xp.cos(math.pi * x2) * xp.sin(2 * x1), 10 * xp.sin(math.pi * x2) * xp.cos(2 * x1)]
    return drift, [xp.ones_like(x1)] * 2


def runaway(xp: Any, erf: Callable, p: Any, xi: Any, r: Any) -> tuple[list, list]:
    nu, field, speed = 350.37, 0.2324, math.sqrt(0.05 / 3)
    p, xi = xp.clip(p, 0.5, None), xp.clip(xi, -1, 1)  # without walls, this keeps the coefficients finite
    gamma = xp.sqrt(1 + 0.012 * p * p)
    y, sin2 = p / (gamma * speed), 1 - xi * xi
    phi, slope = erf(y), 2 / math.sqrt(math.pi) * xp.exp(-xp.clip(y * y, None, 50))
    psi = (phi - y * slope) / (2 * y * y)
    c_a, c_b = nu * speed**2 * psi / y, nu * speed**2 / (2 * y) * (1 + phi - psi + 2e-8 * y * y)
    edge = 1 / (1 + xp.exp((0.5 - r) * 20))
    d_r = 0.01 * edge * xp.exp(-p * p / 4)
    drag = gamma * p * sin2 / 6000 + 2 * nu * speed * psi
    drift = [
        field * xi - drag + 2 * c_a / p + nu * speed * (slope - 3 * psi / y) / (y * gamma**3),
        sin2 * (field / p + xi / (6000 * gamma)) - 2 * xi * c_b / (p * p),
        20 * (1 - edge) * d_r,
    ]
    return drift, [xp.sqrt(2 * c_a), xp.sqrt(2 * c_b * sin2) / p, xp.sqrt(2 * d_r)]


def with_scan(equation: Callable, x0: np.ndarray, dt: float, steps: int) -> Callable:
    def step(x: list, key: jax.Array) -> tuple[list, None]:
        terms = zip(x, *equation(jnp, jax.scipy.special.erf, *x), jax.random.normal(key, x0.T.shape), strict=True)
        return [row + a * dt + b * math.sqrt(dt) * z for row, a, b, z in terms], None

    solve = jax.jit(lambda x, key: jax.lax.scan(step, x, jax.random.split(key, steps))[0])
    start = list(jnp.asarray(x0.T))
    return lambda: jax.block_until_ready(solve(start, jax.random.key(0)))


def with_diffrax(equation: Callable, x0: np.ndarray, dt: float, steps: int) -> Callable:
    def part(index: int, x: jax.Array) -> jax.Array:
        return jnp.stack(equation(jnp, jax.scipy.special.erf, *x)[index])

    def one(x: jax.Array, key: jax.Array) -> jax.Array:
        noise = diffrax.UnsafeBrownianPath(x.shape, key)
        terms = diffrax.MultiTerm(
            diffrax.ODETerm(lambda t, x, _: part(0, x)),
            diffrax.ControlTerm(lambda t, x, _: lineax.DiagonalLinearOperator(part(1, x)), noise),
        )
        return diffrax.diffeqsolve(terms, diffrax.Euler(), 0, steps * dt, dt, x, adjoint=diffrax.ForwardMode()).ys

    solve, start, keys = jax.jit(jax.vmap(one)), jnp.asarray(x0), jax.random.split(jax.random.key(0), len(x0))
    return lambda: jax.block_until_ready(solve(start, keys))


def with_torchsde(equation: Callable, x0: np.ndarray, dt: float, steps: int, device: torch.device) -> Callable:
    class Equation:
        noise_type, sde_type = "diagonal", "ito"

        def f_and_g(self, t: torch.Tensor, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(torch.stack(rows, 1) for rows in equation(torch, torch.erf, *x.T.contiguous()))

    start, span = torch.from_numpy(x0).to(device), torch.tensor([0, steps * dt], device=device)
    return lambda: torchsde.sdeint(Equation(), start, span, method="euler", dt=dt).cpu()


def measure(out: Path) -> Iterator[dict[str, Any]]:
    for equation, start, dt, end in ((cellular, [0, 1], 5e-4, 0.25), (runaway, {"maxwellian": 10}, 0.005, 5)):
        simulator = bs.load_simulator(equation.__name__, dt=dt, scheme="euler")
        x0 = simulator.starts(start, PATHS).astype(np.float32)
        live_steps = np.minimum(simulator.sample(x0, [end]).exit_time, end).sum() / dt
        ours = seconds(lambda: simulator.sample(x0, [end])) / live_steps * 1e9  # noqa: B023
        peers = {
            "scan": seconds(with_scan(equation, x0, dt, 100)) / 100,
            "diffrax": seconds(with_diffrax(equation, x0, dt, 50), 1) / 50,
            "torchsde": seconds(with_torchsde(equation, x0, dt, 20, simulator.device), 1) / 20,
        }
        peers = {name: time / PATHS * 1e9 for name, time in peers.items()}
        yield {"case": equation.__name__, "ours_ns": ours, **peers, "ratio": min(peers.values()) / ours}
