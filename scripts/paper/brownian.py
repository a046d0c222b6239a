"""Figures 1 and 2, and Table 1."""

import numpy as np
import torch
from common import pipeline
from paper.studio import Section, Studio
from scipy.special import rel_entr

from bounded_sde.evaluation.exact import interval_survival
from bounded_sde.evaluation.style import MODEL, REFERENCE, panels
from bounded_sde.files.hdf5 import read_tree
from bounded_sde.sampling.exits import ExitNetwork
from bounded_sde.sampling.rollout import Sampler

PRINTED = {
    "Monte Carlo": [65.08, 49.94, 43.80],
    "surrogate": [66.23, 50.63, 44.22],
    "trained on all": [74.81, 56.23, 46.92],
    "trained on confined": [89.14, 79.26, 72.62],
}


def samplers(studio: Studio) -> dict[str, Sampler]:
    naive = [pipeline("brownian", studio.preset, **{"learn.variant": name}).model for name in ("all", "confined")]
    return dict(zip(PRINTED, [*studio.pair("brownian"), *naive], strict=True))


def fig01(studio: Studio) -> Section:
    x = (np.arange(10_000) + 0.5) * 6e-4
    truth = np.clip(1 - interval_survival(x, np.array([0.05]), 6)[:, 0], 0, 1)

    def divergence(paths: int, seed: int) -> float:
        settings = {"simulate.paths": paths, "learn.lags": [1], "exit.replays": 0}
        training = pipeline("brownian", studio.preset, seed=seed, **settings).training
        network = ExitNetwork.from_tree(
            read_tree(training.store.get(training.exit), "train-exit")["network"], training.device
        )
        state = torch.from_numpy(x[None]).float().to(training.device)
        odds = network.odds(training.dataset.encoding.features(state, state[:0]), 1)[0].sum(0).cpu().double().numpy()
        return float(np.mean(rel_entr(truth, odds / (1 + odds)) + rel_entr(1 - truth, 1 / (1 + odds))))

    sizes = np.array([10_000, 20_000, 50_000, 100_000])
    values = np.array(
        [[divergence(int(size), seed) for seed in range(2 if studio.preset == "quick" else 5)] for size in sizes]
    )
    mean, error = values.mean(1), values.std(1, ddof=1) / np.sqrt(values.shape[1])
    figure, ((axes,),) = panels(1, 1, 5, 3.6)
    axes.errorbar(sizes, mean, error, fmt="o-", color=MODEL, capsize=3, label="mean and standard error over seeds")
    axes.plot(sizes, mean[0] * sizes[0] / sizes, ":", color="grey", label="$1/N$")
    axes.set(xscale="log", yscale="log", xlabel="training trajectories $N$", ylabel="mean Bernoulli KL divergence")
    axes.legend(loc="lower left")
    text = (
        "The exit network, from these trajectories alone, against the series (55) over 10,000 starts. "
        "The paper's (56) lacks the (1 - P) term, "
        "so it is no divergence and rewards over-prediction; this is the Bernoulli KL. The paper prints no values."
    )
    table = [
        ["trajectories", "KL", "standard error"],
        *([n, f"{m:.2e}", f"{e:.1e}"] for n, m, e in zip(sizes, mean, error, strict=True)),
    ]
    return Section("Figure 1: convergence of the exit probability", text, studio.figure(1, figure), table)


def fig02(studio: Studio) -> Section:
    count, edges = studio.paths(200_000), np.linspace(0, 6, 61)
    middles = (edges[1:] + edges[:-1]) / 2
    waves = np.arange(1, 40) * np.pi / 6
    exact = np.sin(np.outer(middles, waves)) @ (np.sin(waves) * np.exp(-1.5 * waves**2)) / 3
    figure, axes = panels(2, 4, 3.0, 2.7, sharey="row")
    for (top, bottom), (name, sampler) in zip(axes.T, samplers(studio).items(), strict=True):
        ends = sampler.sample(np.ones((count, 1)), [3]).survivors(0)
        top.stairs(np.histogram(ends, edges)[0] / count / 0.1, edges, fill=True, color=REFERENCE, alpha=0.5)
        top.plot(middles, exact, "k", lw=1, label="exact")
        top.set(xlabel="$x$ at $t = 3$", title=name)
        paths = sampler.sample(np.ones((500, 1)), np.arange(61) * 0.05)
        for left, colour, label in ((False, REFERENCE, "confined"), (True, MODEL, "escaped")):
            bottom.plot(
                paths.times, paths.state[(paths.exit_wall >= 0) == left, :, 0].T, color=colour, lw=0.3, alpha=0.4
            )
            bottom.plot([], [], color=colour, label=label)
        bottom.set(xlabel="$t$", ylim=(0, 6))
    axes[0, 0].set(ylabel="density, per initial path")
    axes[1, 0].set(ylabel="$x$")
    axes[0, 0].legend()
    axes[1, 0].legend(loc="upper left")
    text = (
        "Paths from x = 1. The paper does not publish its baselines. Here each is the generator alone, which loses "
        "what lands outside: one trained on every pair, with exits stopped at the wall, the other only on paths "
        "that survive to the horizon."
    )
    return Section("Figure 2: with and without an exit network", text, studio.figure(2, figure))


def table1(studio: Studio) -> Section:
    times, count = np.arange(1, 4), studio.paths(1_000_000)
    exact = 100 * interval_survival(np.ones(1), times, 6)[0]
    table = [["method", *(f"{source} t={time}" for source in ("ours", "paper") for time in times)]]
    table.append(["exact series", *exact.round(3), "", "", ""])
    for name, sampler in samplers(studio).items():
        table.append([name, *(100 * sampler.sample(np.ones((count, 1)), times).survival()).round(2), *PRINTED[name]])
    text = (
        f"Percent confined, of {count:,} paths from x = 1. The paper's ground truth contradicts its own series (55), "
        "so the series is the reference here."
    )
    return Section("Table 1: confinement", text, studio.table(1, table), table)


ITEMS = [fig01, fig02, table1]
