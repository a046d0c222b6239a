"""Figures 7 to 10, and Table 2."""

from functools import cache

import numpy as np
from common import seconds
from paper.studio import Section, Studio

from bounded_sde import Paths
from bounded_sde.core.statistics import w1_gap
from bounded_sde.evaluation.style import COLOURS, MODEL, REFERENCE, panels

TIMES = np.arange(1, 7) * 5
METHODS = ("Monte Carlo", "surrogate")
LABELS = ["$p$", r"$\theta$", "$r$"]
LIMITS = [(0.5, 12), (0, np.pi), (0, 1)]


@cache
def runs(studio: Studio, temperature: int) -> list[Paths]:
    """Monte Carlo and the surrogate from one Maxwellian."""
    count = studio.paths(200_000 if temperature in (4, 10) else 100_000)
    x0 = studio.pair("runaway")[0].starts({"maxwellian": temperature}, count, temperature)
    return [sampler.sample(x0, TIMES, temperature, extrapolate=True) for sampler in studio.pair("runaway")]


def with_angle(paths: Paths, time: int) -> np.ndarray:
    p, xi, r = paths.survivors(TIMES.tolist().index(time)).T
    return np.column_stack([p, np.arccos(xi), r])


def fig07(studio: Studio) -> Section:
    simulator, model = studio.pair("runaway")
    ranges, stream = [(0.5, 5), (0, np.pi), (0.8, 1)], np.random.default_rng(7)
    figure, axes = panels(2, 3, 3.8, 2.9, sharey="row")
    for row, (across_axis, up_axis) in zip(axes, [(1, 2), (2, 0)], strict=True):
        for panel, (across, simulated) in zip(row, [(101, False), (101, True), (31, True)], strict=True):
            samples = studio.paths(1000)
            grid = np.meshgrid(*(np.linspace(*ranges[axis], across) for axis in (across_axis, up_axis)))
            lines = []
            for line in range(across):
                x = stream.uniform(*np.transpose(ranges), (across, samples, 3))
                x[..., across_axis], x[..., up_axis] = (values[line][:, None] for values in grid)
                x[..., 1] = np.cos(x[..., 1])
                x = x.reshape(-1, 3)
                left = simulator.sample(x, [0.2], line).exit_wall >= 0 if simulated else model.exit_probability(x)
                lines.append(left.reshape(across, samples).mean(1))
            filled = panel.contourf(*grid, np.array(lines), np.linspace(0, 1, 21), cmap="viridis")
            panel.set(xlabel=LABELS[across_axis], title=f"Monte Carlo, $n$ = {across}" if simulated else "exit network")
        row[0].set(ylabel=LABELS[up_axis])
    figure.colorbar(
        filled, ax=axes, label=r"$P_\mathrm{exit}$ in $\Delta t = 0.2$", ticks=np.linspace(0, 1, 6), aspect=35
    )
    text = "Averages over the third coordinate, for r from 0.8 to 1, as the paper shows; its caption says slices."
    return Section("Figure 7: exit maps of runaway electrons", text, studio.figure(7, figure))


def fig08(studio: Studio) -> Section:
    figure, axes = panels(2, 3, 3.8, 2.8)
    table = [["W1 / sd, noise included", "p", "theta", "r"]]
    for row, temperature in zip(axes, (4, 10), strict=True):
        for time, colour in ((10, REFERENCE), (30, MODEL)):
            simulated, generated = (with_angle(paths, time) for paths in runs(studio, temperature))
            table.append(
                [
                    f"T0 = {temperature}, t = {time}",
                    *(f"{w1_gap(a, b).size:.4f}" for a, b in zip(generated.T, simulated.T, strict=True)),
                ]
            )
            for panel, axis in zip(row, (1, 0, 2), strict=True):
                for x, name, line in ((simulated, METHODS[0], "--"), (generated, METHODS[1], "-")):
                    density, edges = np.histogram(x[:, axis], 40, LIMITS[axis], density=True)
                    density[density == 0] = np.nan
                    panel.plot(
                        (edges[1:] + edges[:-1]) / 2, density, line, color=colour, lw=1.2, label=f"{name}, $t$ = {time}"
                    )
                panel.set(
                    xlabel=LABELS[axis],
                    ylabel="density",
                    yscale="log" if axis == 0 else "linear",
                    title=rf"$\hat T_0$ = {temperature}",
                )
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    text = "Histograms of the survivors. Training paths end at t = 20. Runaways pass the paper's stated bound of p = 5."
    return Section("Figure 8: marginals", text, studio.figure(8, figure), table)


def fig09(studio: Studio) -> Section:
    figure, axes = panels(3, 2, 4.2, 2.5, sharex=True, sharey=True)
    for row, time in zip(axes, (10, 20, 30), strict=True):
        for panel, paths, name in zip(row, runs(studio, 10), METHODS, strict=True):
            x = with_angle(paths, time)
            density, *edges = np.histogram2d(x[:, 1], x[:, 0], (48, 46), [LIMITS[1], LIMITS[0]], density=True)
            mesh = panel.pcolormesh(
                *edges, np.ma.log10(density.T), vmin=-3.5, vmax=0.5, cmap="viridis", rasterized=True
            )
            panel.set(title=f"{name}, $t$ = {time}", xlabel=LABELS[1] * (time == 30))
        row[0].set(ylabel=LABELS[0])
    figure.colorbar(mesh, ax=axes, label=r"$\log_{10} f(\theta, p)$", aspect=40)
    return Section("Figure 9: the hot tail", "From the Maxwellian with T0 = 10.", studio.figure(9, figure))


def fig10(studio: Studio) -> Section:
    temperatures = np.arange(1, 11)
    counts = np.array([[(paths.state[:, :, 0] > 1.75).mean(0) for paths in runs(studio, int(t))] for t in temperatures])
    figure, ((left, right),) = panels(1, 2, 4.6, 3.4)
    for method, (name, style) in enumerate(
        zip(METHODS, ({"ls": "--"}, {"ls": "", "marker": "o", "mfc": "none"}), strict=True)
    ):
        for colour, column in zip(COLOURS, (0, 3), strict=False):
            left.plot(
                temperatures, counts[:, method, column], color=colour, label=f"{name}, $t$ = {TIMES[column]}", **style
            )
        for colour, temperature in zip(COLOURS[2:], (4, 10), strict=False):
            right.plot(
                TIMES,
                counts[temperature - 1, method],
                color=colour,
                label=rf"{name}, $\hat T_0$ = {temperature}",
                **style,
            )
    left.set(xlabel=r"$\hat T_0$", ylabel=r"$n_\mathrm{RE}$")
    right.set(xlabel="$t$", ylabel=r"$n_\mathrm{RE}$", ylim=(0, None))
    left.legend()
    right.legend(loc=(0.45, 0.17))
    table = [["T0", *(f"{name}, t = {time}" for time in (5, 20) for name in METHODS)]]
    table += [[t, *counts[t - 1][:, [0, 3]].T.ravel().round(4)] for t in temperatures]
    text = (
        "The count with p > 1.75 over the initial count, as (65) defines it. The paper integrates a kernel density "
        "estimate, which inflates it 1.3 to 1.8 times because most particles sit at p = 0.5."
    )
    return Section("Figure 10: runaway production", text, studio.figure(10, figure), table)


def table2(studio: Studio) -> Section:
    simulator, model = studio.pair("runaway")
    stages = model.tree["stage_seconds"]
    table = [["seconds", f"ours ({model.device.type})", "paper"]]
    for name, stage, printed in (
        ("labels", "label", 344.13),
        ("training the generator", "train-gen", 14.55),
        ("training the exit network", "train-exit", 39.15),
    ):
        table.append([name, f"{stages[stage]:.3g}", printed])
    for sampler, name, printed in (
        (model, METHODS[1], (0.3905, 0.3889, 0.4046)),
        (simulator, METHODS[0], (68.13, 142.92, 273.94)),
    ):
        for full, theirs in zip((50_000, 100_000, 200_000), printed, strict=True):
            x0 = simulator.starts({"maxwellian": 10}, studio.paths(full))
            time = seconds(lambda: sampler.sample(x0, [30], extrapolate=True), 1)  # noqa: B023
            table.append([f"{name}, {len(x0):,} paths to t = 30", f"{time:.3g}", theirs if len(x0) == full else ""])
    text = "Both of our methods run on one device. The paper's 700 times sets networks on a GPU against NumPy on a CPU."
    return Section("Table 2: run times", text, studio.table(2, table), table)


ITEMS = [fig07, fig08, fig09, fig10, table2]
