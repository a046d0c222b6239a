"""The figures of a report."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from bounded_sde.evaluation.diagnostics import Evaluation
from bounded_sde.evaluation.style import COLOURS, MODEL, REFERENCE, panels, rendered, styled, wrapped_panels
from bounded_sde.sampling.surrogate import Surrogate

MAX_PAIRS = 6


def draw_figures(evaluation: Evaluation, model: Surrogate) -> dict[str, bytes]:
    """PNG images by name."""
    with styled():
        return {name: rendered(figure) for name, figure in _figures(evaluation, model)}


def _figures(evaluation: Evaluation, model: Surrogate) -> Iterator[tuple[str, Figure]]:
    metrics, plots, names = evaluation.metrics, evaluation.plots, model.case.names
    if model.walls:
        yield "survival", _survival(metrics["curves"], metrics.get("other_time_context"))
    if "walls" in plots:
        yield "exit_times", _walls(plots["walls"], model.walls, metrics["curves"][0]["times"])
    if min(len(plots["marginals"]["model"]), len(plots["marginals"]["reference"])) > 1:
        yield "marginals", _marginals(plots["marginals"], names)
        if len(names) > 1:
            yield "pairs", _pairs(plots["marginals"], names)
    if "map" in plots:
        yield "exit_map", _exit_map(plots["map"], names)
        yield "calibration", _calibration(plots["calibration"])
    yield "lags", _lags(metrics["lags"])
    yield "coverage", _coverage(model.tree["visited"], names)
    yield "training", _training(model.tree["curves"])


def _survival(curves: list[dict[str, Any]], other: dict[str, Any] | None) -> Figure:
    figure, ((left, right),) = panels(1, 2, 5.2, 3.8)
    for colour, curve in zip(COLOURS * len(curves), curves, strict=False):
        times, model, truth, noise = (np.array(curve[key]) for key in ("times", "model", "reference", "noise"))
        left.plot(times, truth, color=colour, lw=1.2, label=f"{curve['source']}, from {curve['start']}")
        left.fill_between(times, truth - 1.96 * noise, truth + 1.96 * noise, color=colour, alpha=0.2, lw=0)
        left.plot(times, model, "o", color=colour, ms=3.5, mfc="none", markevery=max(len(times) // 25, 1))
        right.plot(times, 100 * (model - truth), color=colour, lw=1.2)
        right.fill_between(times, -196 * noise, 196 * noise, color=colour, alpha=0.12, lw=0)
    left.plot([], [], "o", color="grey", mfc="none", label="surrogate")
    if other is not None:
        label = f"surrogate {'with' if other['time_context'] else 'without'} time as context"
        left.plot(times, other["survival"], "--", color=MODEL, label=label)
        right.plot(times, 100 * (np.array(other["survival"]) - truth), "--", color=MODEL)
    left.set(xlabel="time", ylabel="survival")
    right.set(xlabel="time", ylabel="surrogate - reference (points)", title="bands: 95 % of sampling noise")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _walls(data: dict[str, Any], walls: tuple[str, ...], times: list[float]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 7, 3.4)
    for colour, wall in zip(COLOURS, np.argsort(-data["reference"][:, -1]), strict=False):
        axes.plot(times, data["reference"][wall], color=colour, label=f"wall {walls[wall]}")
        axes.plot(times, data["model"][wall], "o", color=colour, ms=3.5, mfc="none", markevery=max(len(times) // 25, 1))
    axes.plot([], [], "o", color="grey", mfc="none", label="surrogate")
    axes.set(xlabel="time", ylabel="share that has left", title=data["title"])
    figure.legend(loc="outside right center")
    return figure


def _edges(data: dict[str, Any], axis: int) -> np.ndarray:
    both = [data[side][:, axis].astype(float) for side in ("model", "reference")]
    ends = np.array([np.quantile(values, [0.001, 0.999]) for values in both])
    bins = int(np.clip(np.sqrt(min(map(len, both))) / 2, 8, 60))
    return np.histogram_bin_edges(ends, bins)


def _marginals(data: dict[str, Any], names: tuple[str, ...]) -> Figure:
    figure, axes = wrapped_panels(len(names))
    for axis, (panel, name) in enumerate(zip(axes, names, strict=True)):
        edges = _edges(data, axis)
        truth, ours = (
            np.histogram(data[s][:, axis], edges)[0] / len(data[s]) / np.diff(edges) for s in ("reference", "model")
        )
        panel.stairs(truth, edges, fill=True, color=REFERENCE, alpha=0.35, label="reference")
        panel.stairs(ours, edges, color=MODEL, lw=1.3, label="surrogate")
        spiked = truth.max() > 30 * np.median(truth) > 0
        panel.set(xlabel=name, ylabel="density", yscale="log" if spiked else "linear")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle(f"survivors {data['title']}", fontsize=10)
    return figure


def _pairs(data: dict[str, Any], names: tuple[str, ...]) -> Figure:
    pairs = list(combinations(range(len(names)), 2))[:MAX_PAIRS]
    figure, axes = wrapped_panels(len(pairs))
    sides = (("reference", REFERENCE, "solid"), ("model", MODEL, "dashed"))
    for panel, (i, j) in zip(axes, pairs, strict=True):
        edges = [_edges(data, i), _edges(data, j)]
        middles = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
        density = {
            s: gaussian_filter(np.histogramdd(data[s][:, [i, j]], edges)[0] / len(data[s]), 1.8) for s, *_ in sides
        }
        ordered = np.sort(density["reference"], axis=None)
        levels = np.unique(ordered[np.searchsorted(ordered.cumsum(), np.array([0.05, 0.2, 0.5]) * ordered.sum())])
        for side, colour, line in sides:
            panel.contour(*middles, density[side].T, levels, colors=colour, linestyles=line, linewidths=1.1)
        panel.set(xlabel=names[i], ylabel=names[j])
    handles = [Line2D([], [], color=colour, ls=line) for _, colour, line in sides]  # type: ignore[arg-type]
    figure.legend(handles, ["reference", "surrogate"], loc="outside lower center", ncols=2)
    return figure


def _exit_map(data: dict[str, Any], names: tuple[str, ...]) -> Figure:
    predicted, observed, _ = data["values"]
    labels, quantity = [names[axis] for axis in data["axes"]], "chance of leaving in one step"
    if len(labels) == 1:
        figure, ((axes,),) = panels(1, 1, 5.5, 3.2)
        middles = (data["edges"][0][1:] + data["edges"][0][:-1]) / 2
        axes.plot(middles, observed, color=REFERENCE, label="reference")
        axes.plot(middles, predicted, "o", color=MODEL, mfc="none", label="exit network")
        axes.set(xlabel=labels[0], ylabel=quantity)
        axes.legend()
        return figure
    figure, (row,) = panels(1, 2, 4.4, 3.2, sharey=True)
    for panel, values, title in zip(row, (predicted, observed), ("exit network", "reference"), strict=True):
        mesh = panel.pcolormesh(*data["edges"], values.T, vmin=0, vmax=np.nanmax(predicted), cmap="viridis")
        panel.set(xlabel=labels[0], title=title)
    row[0].set(ylabel=labels[1])
    figure.colorbar(mesh, ax=row, label=quantity)
    return figure


def _calibration(table: np.ndarray) -> Figure:
    predicted, observed, count = table[:, table[1] > 0]
    figure, ((axes,),) = panels(1, 1, 4.2, 3.6)
    axes.plot([1e-5, 1], [1e-5, 1], color="grey", lw=0.8)
    axes.errorbar(predicted, observed, 1.96 * np.sqrt(observed * (1 - observed) / count), fmt="o", color=MODEL, ms=4)
    axes.set(xscale="log", yscale="log", xlabel="predicted chance of leaving", ylabel="share that left")
    axes.set(xlim=(1e-5, 1.5), ylim=(1e-5, 1.5))
    return figure


def _lags(rows: list[dict[str, Any]]) -> Figure:
    figure, (axes,) = panels(1, 2, 4.4, 3.1)
    for panel, key, label in zip(axes, ("survival", "w1"), ("survival error", "W1 / sd"), strict=True):
        for route, name, marker in (("direct", "one jump", "o-"), ("composed", "shorter jumps", "s--")):
            chosen = [row for row in rows if route in row]
            panel.plot([row["lag"] for row in chosen], [row[route][key] for row in chosen], marker, label=name)
        lags = [row["lag"] for row in rows]
        panel.plot(lags, [row["direct"][f"{key}_noise"] for row in rows], ":", color="grey", label="sampling noise")
        panel.set(xscale="log", xlabel="lag (observations)", ylabel=f"{label}, mean over regions", ylim=(0, None))
        panel.set_xticks(lags, map(str, lags))
        panel.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _coverage(visited: np.ndarray, names: tuple[str, ...]) -> Figure:
    pairs = list(combinations(range(len(names)), 2))[:MAX_PAIRS]
    figure, axes = wrapped_panels(max(len(pairs), 1))
    if not pairs:
        axes[0].hist(visited[:, 0], 50, color=REFERENCE, log=True)
        axes[0].set(xlabel=names[0], ylabel="states in a sample")
        return figure
    grids = [np.histogram2d(visited[:, i], visited[:, j], 24) for i, j in pairs]
    norm = LogNorm(1, max(max(grid[0].max() for grid in grids), 2))
    for panel, (i, j), (counts, *edges) in zip(axes, pairs, grids, strict=True):
        mesh = panel.pcolormesh(*edges, counts.T, norm=norm, cmap="cividis")
        panel.set(xlabel=names[i], ylabel=names[j])
    figure.colorbar(mesh, ax=axes, label="states in a sample")
    return figure


def _training(curves: dict[str, np.ndarray]) -> Figure:
    titles = {
        "exit": "cross-entropy of exits",
        "labels": "squared error on labels",
        "tuning": "negative log likelihood",
    }
    present = [kind for kind in titles if any(name.startswith(kind) for name in curves)]
    figure, axes = wrapped_panels(len(present))
    for panel, kind in zip(axes, present, strict=True):
        for name, curve in sorted(curves.items(), key=lambda item: (len(item[0]), item[0])):
            if name.startswith(kind):
                task = name.partition(" ")[2]
                panel.plot(curve[1:, 0], curve[1:, 2], label=f"lag {task}" if task.isdigit() else "exits")
        panel.set(xlabel="step", ylabel="held-out loss", title=titles[kind])
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure
