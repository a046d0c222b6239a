import numpy as np
import pytest
import torch
from helpers import example, interval_case
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from scipy import stats

import bounded_sde as bs
from bounded_sde.core.formulas import FUNCTIONS, Formula
from bounded_sde.core.timegrid import count_steps
from bounded_sde.evaluation.against_simulation import probes
from bounded_sde.evaluation.checks import tolerances
from bounded_sde.sampling.lags import fewest_jumps

quick = settings(max_examples=40, derandomize=True, deadline=None)


def axis(**changes):
    return {"domain": {"box": {"x": {"range": [0, 1], "walls": "absorb", **changes}}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"drfit": [0]}, "case.drfit: unknown key; did you mean 'drift'"),
        ({"drift": [0, 1]}, "case.drift: expected a list of 1"),
        ({"drift": ["k * x"]}, r"case.drift\[0\].*unknown name 'k'"),
        ({"drift": ["x^2"]}, r"write powers with \*\*"),
        ({"drift": ["__import__('os')"]}, "unknown function '__import__'"),
        ({"drift": ["x.real"]}, "'x.real' is not allowed"),
        ({"drift": ["[x][0]"]}, "is not allowed"),
        ({"drift": ["x if x else 1"]}, "is not allowed"),
        ({"drift": ["2 x"]}, "cannot read 'x'"),
        ({"drift": ["sqrt(-1)"]}, "is not a number"),
        ({"vary": {"k": [2, 1]}}, "case.vary.k: the range .* is empty"),
        ({"horizon": 0.25}, "case.horizon: 0.25 is not a multiple of dt_obs"),
        ({"horizon": 1e4}, "over the limit"),
        ({"dt": 0.03}, "not a multiple of dt"),
        ({"dt": None}, "case.dt is missing"),
        ({"params": {"x": 1}}, "'x' names two things"),
        ({"state": list("abcdefghijklm")}, "the limit is 1 to 12"),
        (axis(range=[1, 1]), "is empty"),
        (axis(walls="absorbing"), "did you mean 'absorb'"),
        (axis(walls="open"), "exactly when it is inf"),
        (axis(walls=["periodic", "absorb"]), "both ends"),
    ],
)
def test_mistakes_name_their_key(changes, message):
    with pytest.raises(bs.BsdeError, match=message):
        bs.load_case(interval_case(**changes))


def test_a_crossed_polygon_is_refused():
    with pytest.raises(bs.BsdeError, match="cross"):
        bs.load_case(
            example("disk"), domain={"polygon": {"vertices": [[0, 0], [1, 1], [1, 0], [0, 1]], "walls": "absorb"}}
        )


def test_formulas_compute_what_they_say():
    x = torch.linspace(0.1, 2, 7)
    formula = Formula("-k * max(x, 1)**2 / 3 + erf(x) - 2**-x * pi", "f", ["x"], {"k": 2})
    torch.testing.assert_close(formula({"x": x}), -2 * x.clamp(min=1) ** 2 / 3 + x.erf() - 2**-x * np.pi)


@quick
@given(st.integers(0, 10**5), st.sampled_from([0.1, 0.05, 1e-7, 600.0, 1 / 3]))
def test_multiples_are_counted_and_others_refused(steps, step):
    assert count_steps(steps * step, step, "times") == steps
    with pytest.raises(bs.BsdeError, match="not a multiple"):
        count_steps((steps + 0.3) * step, step, "times")


@quick
@given(st.integers(1, 400), st.sets(st.integers(2, 60), max_size=4))
def test_jumps_add_up_and_beat_the_greedy_choice(span, longer):
    lags, greedy, rest = (1, *sorted(longer)), 0, span
    for lag in reversed(lags):
        greedy, rest = greedy + rest // lag, rest % lag
    jumps = fewest_jumps(span, lags)
    assert sum(jumps) == span and set(jumps) <= set(lags) and len(jumps) <= greedy


@quick
@given(st.lists(st.floats(0.2, 2), min_size=4, max_size=12), st.booleans())
def test_polygons_know_their_inside(radii, clockwise):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False) * (-1 if clockwise else 1)
    vertices = (radii * np.array([np.cos(angles), np.sin(angles)])).T
    walls = (["absorb", "reflect", "reflect"] * 4)[: len(radii)]
    domain = bs.load_case(example("disk"), domain={"polygon": {"vertices": vertices.tolist(), "walls": walls}}).domain
    points = np.random.default_rng(0).uniform(-2, 2, (2, 2000))
    inside = domain.clearance(torch.from_numpy(points)).numpy() > 0
    np.testing.assert_array_equal(inside, Outline(vertices).contains_points(points.T))


@pytest.mark.parametrize(
    "name", ["cellular", "runaway", *map(example, ["annulus", "ball6", "tokamak", "tiny", "huge"])]
)
def test_folded_survivors_are_inside(name):
    simulator = bs.load_simulator(name, device="cpu")
    domain = simulator.case.domain
    start = torch.from_numpy(simulator.starts(simulator.case.spec.get("start", "uniform"), 5000).T).to(simulator.dtype)
    size = torch.from_numpy(np.nan_to_num(domain.high - domain.low, posinf=1)).to(start)[:, None]
    moved = start + size * torch.randn(start.shape, generator=torch.Generator().manual_seed(0))
    folded = torch.stack(domain.fold(moved, start, survivors=True)).double()
    assert (domain.clearance(folded) >= 0).all()
    assert ((domain.low <= folded.numpy().T) & (domain.high >= folded.numpy().T)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["cellular", example("annulus"), example("tokamak"), example("transport5")])
def test_walls_are_the_same_to_numpy_as_to_torch(name, dtype):
    domain = bs.load_case(name).domain
    shares = np.random.default_rng(0).uniform(-0.2, 1.2, (500, len(domain.low)))
    x = (domain.low + shares * (domain.high - domain.low)).T.astype(dtype)

    def answers(x):
        outlet = domain.nearest_outlet(x)
        return [domain.clearance(x), domain.wall_at(x, outlet), *domain.project(x, outlet)]

    for array, tensor in zip(answers(x), answers(torch.from_numpy(x)), strict=True):
        assert array.dtype == tensor.numpy().dtype
        np.testing.assert_allclose(array, tensor, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_the_same_for_a_constant_as_for_a_state(name):
    text = f"{name}({', '.join(['x', '0.7'][: FUNCTIONS[name][1]])})"
    of_state = Formula(text, "", ["x"], {})({"x": torch.tensor([0.3], dtype=torch.float64)})
    assert Formula(text, "", [], {"x": 0.3}).tree == pytest.approx(of_state.item(), rel=1e-14)


def test_the_maxwellian_is_truncated():
    states = bs.load_simulator("runaway").starts({"maxwellian": 4}, 50_000)
    law = stats.maxwell(scale=np.sqrt(4 / 3 / 2))
    assert stats.kstest(states[:, 0], lambda p: (law.cdf(p) - law.cdf(0.5)) / (law.cdf(5) - law.cdf(0.5))).pvalue > 1e-3
    assert stats.kstest(states[:, 1], stats.uniform(-1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("file", sorted(example("disk").parent.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_example_is_a_valid_case(file):
    simulator = bs.load_simulator(file)
    assert simulator.case.name == file.stem
    assert len(probes(simulator, 1, 0)) >= 3 and tolerances(simulator.case)["survival"] <= 0.01
