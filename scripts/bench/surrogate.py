"""The default runaway surrogate beside our simulator at the paper's dt, and networks of the paper's size."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import pipeline, seconds, side_by_side

from bounded_sde.sampling.networks import Network

PATHS = 200_000


@torch.no_grad()
def paper_networks_per_step(device: torch.device) -> float:
    """Seconds per particle for the two networks alone, evaluated in cache-sized chunks like ours."""
    stream = torch.Generator(device).manual_seed(0)
    exits = Network.random([3, 256, 256, 256, 1], "leaky_relu", stream)
    moves = Network.random([6, 128, 128, 3], "tanh", stream)
    x = torch.randn(6, PATHS, generator=stream, device=device)
    return seconds(lambda: (exits(x[:3]).cpu(), moves(x).cpu()), 1) / PATHS


def measure(out: Path) -> Iterator[dict[str, Any]]:
    chain = pipeline("runaway")
    model, simulator = chain.model, chain.training.simulator
    x0 = simulator.starts({"maxwellian": 10}, PATHS)
    for record, times in (("t=30", [30]), ("150 steps", np.arange(1, 151) * 0.2)):
        slow, fast = side_by_side([partial(sampler.sample, x0, times) for sampler in (simulator, model)])
        row = {"record": record, "simulator_s": slow, "surrogate_s": fast, "ratio": slow / fast}
        if len(times) == 1:
            training = model.tree["training_seconds"]
            yield {**row, "training_s": training, "break_even_paths": training / (slow - fast) * PATHS}
        else:
            steps = np.ceil(np.minimum(model.sample(x0, [30]).exit_time, 30) / 0.2).sum()
            paper = float(paper_networks_per_step(model.device) * steps)
            yield {**row, "paper_networks_s": paper, "ratio_to_paper_networks": paper / fast}
