import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from helpers import TINY, assert_share, example
from scipy import stats
from torch.nn import functional

import bounded_sde as bs
from bounded_sde.sampling import loops
from bounded_sde.sampling.exits import ExitNetwork
from bounded_sde.sampling.kernels import KEYS, Kernel
from bounded_sde.sampling.networks import Network

PAPER_FORM = {
    "learn.chart": {"forward": {"a": "log(x1 + 4)", "b": "x2**2"}, "inverse": ["exp(a) - 4", "sqrt(abs(b))"]},
    "learn.wall_features": False,
    "exit.activation": "leaky_relu",
    "generator.activation": "tanh",
    "generator.branches": 0,
}


def stream(seed=0):
    return torch.Generator().manual_seed(seed)


def assert_same_when_compiled(function, rows, tolerance=1e-3):
    """With the same noise. Rounding may send a rare particle down another branch."""
    kernel = Kernel(function)
    compiled = kernel(stream(), rows, compiled=True)
    keys = torch.randint(-(2**31), 2**31, (KEYS,), generator=stream()).int()
    plain = kernel.keyed(torch.arange(len(rows[0])).int(), *keys, *rows)
    for ours, theirs in zip(compiled, plain, strict=True):
        assert ours.dtype == theirs.dtype
        close = (ours.double() - theirs.double()).abs() <= tolerance * (theirs.double().std(correction=0) + 1e-2)
        assert close.double().mean() > 0.998


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("runaway", {"case.horizon": 1}),
        ("cellular", {}),
        ("cellular", PAPER_FORM),
        *((example(name), {}) for name in ("annulus", "tokamak", "huge")),
    ],
)
def test_each_part_of_a_jump_is_the_same_compiled(case, settings, caplog):
    model = bs.train(case, "quick", settings={**TINY, "learn.lags": [1, 2], **settings}, device="cpu")
    rows = list(torch.from_numpy(model.tree["visited"][:2003].T.copy()).to(model.dtype))
    outcomes = torch.arange(len(rows[0])).remainder(2 * model.exits.outlets).float()
    assert_same_when_compiled(partial(model.jumps.decide, 2), rows)
    assert_same_when_compiled(partial(model.jumps.move, 2), rows)
    assert_same_when_compiled(model.jumps.leave, [outcomes, *rows])
    assert "uncompiled" not in caplog.text


@pytest.mark.parametrize("count", [1, loops.TILE - 1, loops.TILE + 1, 3 * loops.TASK + 5])
def test_any_number_of_particles_is_served(count):
    x = torch.linspace(-20, 3, count)
    (result,) = Kernel(lambda noise, x: [x.exp()])(stream(), [x], compiled=True)
    torch.testing.assert_close(result, x.exp(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_operation_is_pytorchs(dtype, caplog):
    def operations(noise, x, y):
        unary = ["abs", "neg", "floor", "ceil", "round", "sign", "reciprocal", "sin", "cos", "exp", "atan", "tanh"]
        binary = ["add", "sub", "mul", "div", "minimum", "maximum", "atan2", "eq", "ne", "lt", "le", "gt", "ge"]
        whole = (40 * x).int()
        return [
            *(getattr(torch, name)(x) for name in unary),
            *(getattr(torch, name)(x, y) for name in binary),
            *(x.log().nan_to_num(), x.sqrt().clamp(0.5, 1), x.clamp(max=0.3), x**2, x**3, x.abs() ** 0.7, 1 - x),
            *((x / 4).asin(), (x / 4).acos(), (x / 4).tan(), x.sinh(), x.cosh(), x.lerp(y, x)),
            *(functional.hardswish(x), functional.leaky_relu(x), x.masked_fill((x < y) | (x > 2), 7.0)),
            *(whole >> 2, whole << 27, whole * 2**30, -whole, whole.long(), whole.bool(), x.double(), x.float()),
        ]

    x = torch.cat([torch.arange(-7, 8) / 2, torch.rand(500, generator=stream()) * 7 - 3.5]).to(dtype)
    rows = [x, x.round() + (x.round() == 0)]
    compiled = Kernel(operations)(stream(), rows, True)
    torch.testing.assert_close(compiled, operations(None, *rows), rtol=1e-5, atol=1e-6, equal_nan=True)
    assert "uncompiled" not in caplog.text


def test_functions_that_differ_in_numbers_share_a_loop():
    x, before = torch.ones(100), loops.compile_loop.cache_info().misses
    results = [Kernel(lambda noise, x, k=k: [(x * k).sqrt()])(stream(), [x], True)[0] for k in (4.0, 9.0)]
    assert [float(row[0]) for row in results] == [2, 3] and loops.compile_loop.cache_info().misses == before + 1


@pytest.mark.parametrize(
    "function", [torch.lgamma, lambda x: x * 2 if x.min() > 0 else x, lambda x: (x + 1)[:].mul_(2)]
)
def test_what_cannot_be_compiled_runs_as_it_is(function, caplog):
    x = torch.linspace(1, 2, 100)
    assert Kernel(lambda noise, x: [function(x)])(stream(), [x], True)[0].equal(function(x))
    assert "uncompiled" in caplog.text


def test_compiled_draws_are_independent_across_particles_and_calls():
    def draws(noise, x):
        return [noise.uniform(), *(torch.special.ndtr(z) for z in noise.normals(3)), noise.uniform()]

    kernel, source, count = Kernel(draws), stream(), 400_000
    rows = np.vstack([kernel(source, [torch.zeros(count)], True) for _ in range(2)])
    assert min(stats.kstest(row, "uniform").pvalue for row in rows) > 1e-3 / len(rows)
    shifted = np.vstack([rows, np.roll(rows, 1, 1), np.abs(rows - 0.5)])
    assert np.abs(np.corrcoef(shifted) - np.eye(len(shifted))).max() < 4.5 / count**0.5


@pytest.mark.parametrize("compiled", [False, True])
def test_outcomes_have_the_networks_chances(compiled):
    network = Network.random([1, 3, 9], "silu", stream())
    network.layers[-1][:, 0] = torch.linspace(-3, 0, 9)[[4, 0, 7, 2, 8, 1, 5, 3, 6]]
    exits, one = ExitNetwork(network, [1, 2, 4], 3), torch.ones(200_000)
    leaves, outcome = Kernel(lambda noise, x: exits.sample([x], 2, noise))(stream(), [one], compiled)
    counts = np.zeros((2, 3))
    np.add.at(counts, tuple(row.numpy() for row in exits.bin_and_outlet(outcome[leaves])), 1)
    assert_share(counts / len(one), exits.shares(one[None, :1], 2)[1][..., 0].numpy(), len(one))


def test_the_number_of_threads_does_not_change_a_loops_result():
    kernel, x = Kernel(lambda noise, x: [x + noise.uniform()]), torch.arange(50.0 * loops.TASK + 3)
    before, results = torch.get_num_threads(), []
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        results += kernel(stream(), [x], True)
    assert all(row.equal(results[0]) for row in results) and (results[0] - x - 0.5).abs().max() <= 0.5


def test_threads_that_share_a_model_get_what_each_would_alone(brownian_model):
    model, x0 = bs.Surrogate(brownian_model.tree, compile=True), np.ones((500, 1))
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda seed: model.sample(x0, [2], seed).state, range(3)))
    np.testing.assert_array_equal(together, [model.sample(x0, [2], seed).state for seed in range(3)])


def test_a_model_that_has_compiled_can_go_to_another_process(brownian_model):
    model, x0 = bs.Surrogate(brownian_model.tree, compile=True), np.ones((500, 1))
    paths = model.sample(x0, [2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).sample(x0, [2]).state, paths.state)
