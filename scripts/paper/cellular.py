"""Figures 3 to 6."""

import numpy as np
from paper.studio import Section, Studio

import bounded_sde as bs
from bounded_sde.evaluation.exact import exact_survival
from bounded_sde.evaluation.style import MODEL, REFERENCE, panels

LIMITS = [(-np.pi, np.pi), (0, 2)]
LABELS = ["$x_1$", "$x_2$"]


def fig03(studio: Studio) -> Section:
    simulator, model = studio.pair("cellular")
    exact = exact_survival(simulator.case)
    figure, (axes,) = panels(1, 3, 4.0, 2.9, sharey=True)
    table = [["map", "largest error against the PDE", "root mean square"]]
    for panel, (across, samples) in zip(
        axes, [(101, 0), (101, studio.paths(2000)), (31, studio.paths(1000))], strict=True
    ):
        grid = np.meshgrid(*(np.linspace(*ends, across) for ends in LIMITS))
        x = np.stack(grid, -1).reshape(-1, 2)
        if samples:
            rows = np.array_split(x, across)
            left = [
                simulator.sample(row.repeat(samples, 0), [0.05], seed).exit_wall >= 0 for seed, row in enumerate(rows)
            ]
            chance, title = (np.concatenate(left).reshape(-1, samples).mean(1), f"Monte Carlo, $n_x$ = {across}")
        else:
            chance, title = model.exit_probability(x), "exit network"
        filled = panel.contourf(*grid, chance.reshape(across, across), np.linspace(0, 1, 21), cmap="viridis")
        panel.set(xlabel=LABELS[0], title=title)
        errors = chance - 1 + exact(x, 1)[:, 0]
        table.append([title.replace("$", ""), f"{np.abs(errors).max():.4f}", f"{np.sqrt(np.mean(errors**2)):.4f}"])
    axes[0].set(ylabel=LABELS[1])
    figure.colorbar(filled, ax=axes, label=r"$P_\mathrm{exit}$ in $\Delta T = 0.05$", ticks=np.linspace(0, 1, 6))
    text = f"Monte Carlo uses {studio.paths(2000):,} and {studio.paths(1000):,} paths for each grid point."
    return Section("Figure 3: exit map of the cellular flow", text, studio.figure(3, figure), table)


def fig04(studio: Studio) -> Section:
    simulator, model = studio.pair("cellular")
    count, exact = studio.paths(50_000), exact_survival(simulator.case)
    line, starts = (np.column_stack([np.linspace(-np.pi, np.pi, n), np.ones(n)]) for n in (201, 33))
    figure, (axes,) = panels(1, 2, 4.8, 3.3)
    table = [["largest error against the PDE (points)", "t = 0.25", "t = 1"]]
    for sampler, name, style in (
        (simulator, "Monte Carlo", dict(marker="o", color=REFERENCE)),
        (model, "surrogate", dict(marker="s", color=MODEL)),
    ):
        table.append([name])
        for panel, steps in zip(axes, (5, 20), strict=True):
            chance = (sampler.sample(starts.repeat(count, 0), [steps * 0.05]).exit_wall >= 0).reshape(-1, count).mean(1)
            panel.plot(starts[:, 0], chance, ls="", mfc="none", ms=4.5, label=name, **style)
            table[-1].append(f"{100 * np.abs(chance - 1 + exact(starts, steps)[:, -1]).max():.2f}")
    for panel, steps in zip(axes, (5, 20), strict=True):
        panel.plot(line[:, 0], 1 - exact(line, steps)[:, -1], "k", lw=0.8, label="PDE")
        panel.set(xlabel="$x_1$ at the start", ylabel=f"exit probability by $t$ = {steps * 0.05:g}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    text = f"{count:,} paths from each start on x2 = 1. The paper states t = 1; its Figures 5 and 6 show t = 0.25."
    return Section("Figure 4: exit probability along the mid-line", text, studio.figure(4, figure), table)


def _distribution(studio: Studio, number: int, start: list[float], printed: tuple[int, int]) -> Section:
    simulator, model = studio.pair("cellular")
    x0 = np.tile(start, (50_000, 1))
    ends = {
        "Monte Carlo": simulator.sample(x0, [0.25]).survivors(0),
        "surrogate": model.sample(x0, [0.25]).survivors(0),
    }
    figure, (top, bottom) = panels(2, 2, 4.3, 2.9)
    densities = {name: np.histogram2d(*x.T, (48, 24), LIMITS, density=True) for name, x in ends.items()}
    highest = max(density.max() for density, *_ in densities.values())
    for panel, (name, x), colour, line in zip(bottom, ends.items(), (REFERENCE, MODEL), ("-", "--"), strict=True):
        for axis, marginal in enumerate(top):
            marginal.stairs(
                *np.histogram(x[:, axis], 50, LIMITS[axis], density=True), color=colour, ls=line, label=name
            )
            marginal.set(xlabel=LABELS[axis], ylabel="density")
        density, *edges = densities[name]
        mesh = panel.pcolormesh(*edges, density.T, vmin=0, vmax=highest, cmap="viridis", rasterized=True)
        panel.set(xlabel=LABELS[0], ylabel=LABELS[1], title=f"{name}: {len(x):,} of 50,000")
    figure.colorbar(mesh, ax=bottom, label="density")
    figure.legend(*top[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    as_published = bs.load_simulator("cellular", dt=5e-4, scheme="euler", bridge=False).sample(x0, [0.25]).survivors(0)
    table = [
        ["survivors of 50,000", "ours", "paper"],
        ["exact (PDE)", round(50_000 * exact_survival(simulator.case)(x0[:1], 5)[0, -1]), ""],
        ["Monte Carlo", len(ends["Monte Carlo"]), ""],
        ["Monte Carlo, Euler with step-end exit checks", len(as_published), printed[0]],
        ["surrogate", len(ends["surrogate"]), printed[1]],
    ]
    text = (
        "The paper's figure is at t = 0.25, not at t = 1, and its start is a saddle of the flow. Checking for exits "
        "only at the ends of steps misses some, which is why its counts exceed the exact one. Counts vary by about 105."
    )
    return Section(f"Figure {number}: survivors from ({start[0]:.3g}, 1)", text, studio.figure(number, figure), table)


def fig05(studio: Studio) -> Section:
    return _distribution(studio, 5, [0, 1], (33_489, 34_078))


def fig06(studio: Studio) -> Section:
    return _distribution(studio, 6, [np.pi / 2, 1], (15_016, 14_695))


ITEMS = [fig03, fig04, fig05, fig06]
