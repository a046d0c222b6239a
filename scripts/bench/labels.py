"""Labels per second, and their error, beside a plain version of the paper's recipe.

The law has a Gaussian coordinate and a log-normal one, both depending on the state. They are independent,
so the exact reverse ODE is each one's quantile map.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.config import compose
from bounded_sde.core.hardware import keep_freed_memory, pick_device
from bounded_sde.learning.labels import NEIGHBOURS, label_points

PAIRS, PAPER_LABELS, PAPER_STEPS = 1_000_000, 64, 5000


def exact(x: Tensor, z: Tensor) -> Tensor:
    first = (3 * x[..., 0]).sin() + (1 + x[..., 1] / 2) * z[..., 0]
    return torch.stack([first, x[..., 1] + 2 * (0.4 * z[..., 1]).exp()], -1)


def paper_recipe(x: Tensor, y: Tensor, anchors: Tensor, z: Tensor) -> Tensor:
    near = y[torch.cdist(anchors, x).topk(2048, largest=False).indices]
    for step in range(PAPER_STEPS, 0, -1):
        tau = min(step / PAPER_STEPS, 1 - 1e-4)
        offsets = (1 - tau) * near - z[:, None]
        weights = (-offsets.square().sum(2) / (2 * tau)).softmax(1)
        score = (weights[:, :, None] * offsets).sum(1) / tau
        z = z - (-z / (1 - tau) - (1 + tau) / (1 - tau) * score / 2) / PAPER_STEPS
    return z


def measure(out: Path) -> Iterator[dict[str, Any]]:
    keep_freed_memory()
    device, settings = pick_device("auto"), compose({}, "default", {})["label"]
    stream = torch.Generator().manual_seed(0)
    x = torch.rand(PAIRS, 2, generator=stream)
    y = exact(x, torch.randn(PAIRS, 2, generator=stream)).to(device)
    anchors = x[: settings["anchors"]]
    z = torch.randn(len(anchors), settings["draws"], 2, generator=stream)
    truth = exact(anchors[:, None], z)

    started = time.perf_counter()
    points = x.double().numpy()
    ours = label_points(points, np.zeros(2), y, points[: len(anchors)], z.to(device), NEIGHBOURS, settings)[0].cpu()
    middle = time.perf_counter()
    few = slice(PAPER_LABELS * (20 if device.type == "cuda" else 1))
    theirs = paper_recipe(x.to(device), y, anchors[few].to(device), z[few, 0].to(device)).cpu()
    rates = z[..., 0].numel() / (middle - started), len(theirs) / (time.perf_counter() - middle)
    yield {
        "ours_per_second": rates[0],
        "paper_per_second": rates[1],
        "ratio": rates[0] / rates[1],
        "ours_rms_error": float((ours - truth)[few, 0].square().mean().sqrt()),
        "paper_rms_error": float((theirs - truth[few, 0]).square().mean().sqrt()),
    }
