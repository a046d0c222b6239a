"""n_RE over the field and the ion charge from one model, checked by simulation. Usage: runaway_scan.py MODEL"""

import sys
from pathlib import Path

import numpy as np

import bounded_sde as bs
from bounded_sde.evaluation.style import panels, styled

TIME, CHECKS = 20, 8

if __name__ == "__main__":
    model = bs.load_model(sys.argv[1])
    simulator, ranges = bs.load_simulator(model.case), model.case.vary
    x0 = model.starts({"maxwellian": 10}, 100_000)

    def runaways(sampler: bs.Simulator | bs.Surrogate, field: float, charge: float) -> float:
        return (sampler.sample(x0, [TIME], params={"E0": field, "Z": charge}).state[:, 0, 0] > 1.75).mean()

    grid = np.meshgrid(np.linspace(*ranges["E0"], 13), np.linspace(*ranges["Z"], 13))
    scan = np.vectorize(lambda *point: runaways(model, *point))(*grid)
    unseen = np.random.default_rng(0).uniform(*np.transpose([ranges["E0"], ranges["Z"]]), (CHECKS, 2))
    ours, truth = ([runaways(sampler, *point) for point in unseen] for sampler in (model, simulator))
    for point, one, other in zip(unseen, ours, truth, strict=True):
        print(f"E0={point[0]:.3g} Z={point[1]:.3g}: surrogate {one:.4f}, simulator {other:.4f}")
    with styled():
        figure, ((left, right),) = panels(1, 2, 4.5, 3.5)
        filled = left.contourf(grid[0] * 1e4, grid[1], scan, 14, cmap="viridis")
        left.plot(unseen[:, 0] * 1e4, unseen[:, 1], "o", mfc="white", mec="black")
        left.set(xlabel=r"$E_0 \times 10^4$", ylabel="$Z$", title=rf"$\hat T_0$ = 10, $t$ = {TIME}")
        figure.colorbar(filled, ax=left, label=r"$n_\mathrm{RE}$")
        right.axline((truth[0], truth[0]), slope=1, color="grey", lw=0.8)
        right.locator_params(nbins=5)
        right.plot(truth, ours, "o", mfc="white", mec="black")
        right.set(
            xlabel=r"simulated $n_\mathrm{RE}$", ylabel=r"surrogate's $n_\mathrm{RE}$", title="at the marked points"
        )
        figure.savefig(Path(sys.argv[1]).with_name("scan.png"))
