import numpy as np
import pytest
import torch
from answers import ANSWERS, drift_exits
from helpers import assert_share, example, interval_case
from scipy import stats

import bounded_sde as bs
from bounded_sde.evaluation.exact import exact_survival, interval_survival
from bounded_sde.sampling import polynomials
from bounded_sde.sampling.fusion import fuse
from bounded_sde.sampling.noise import Noise, seed_words
from bounded_sde.sampling.pilot import check_time_step


def sample(case, start, times, count=40_000, compile=False, params=None, **changes):
    simulator = bs.load_simulator(case, compile=compile, **changes)
    return simulator.sample(simulator.starts(start, count), times, params=params)


def test_series_gives_the_known_values():
    np.testing.assert_allclose(
        interval_survival(np.array([1.0]), np.arange(1, 4), 6), [[0.68269, 0.52009, 0.43246]], atol=1e-5
    )


def test_spectral_solver_matches_the_reference(reference):
    survival = exact_survival(bs.load_case("cellular"))(np.array(reference["cellular"]["starts"]), 20)
    for time, expected in reference["cellular"]["survival"].items():
        np.testing.assert_allclose(survival[:, round(float(time) / 0.05) - 1], expected, atol=1e-4)


@pytest.mark.parametrize("start", [0.05, 1, 4.5])
def test_brownian_matches_the_series(start):
    paths = sample("brownian", start, [0.05, 1, 3], 100_000)
    assert_share(paths.survival(), interval_survival(np.array([start]), paths.times, 6)[0], len(paths))


@pytest.mark.parametrize("compile", [False, True])
def test_cellular_matches_the_pde(reference, compile):
    paths = sample("cellular", [0, 1], [0.25, 1], 200_000 if compile else 40_000, compile)
    expected = [reference["cellular"]["survival"][time][0] for time in ("0.25", "1.0")]
    assert_share(paths.survival(), expected, len(paths), bias=0.001)


def test_step_end_checks_give_the_papers_count():
    paths = sample("cellular", [0, 1], [0.25], 50_000, dt=5e-4, scheme="euler", bridge=False)
    assert_share(paths.survival(), 33_489 / 50_000, 25_000)  # both counts are noisy


def test_runaway_matches_the_reference(reference):
    paths, expected = sample("runaway", {"maxwellian": 10}, [5]), reference["runaway"]["T0"]["10"]["5"]
    survivors = paths.survivors(0)
    assert_share(paths.survival(), expected["survival"], len(paths))
    assert_share((survivors[:, 0] > 1.75).sum() / len(paths), expected["n_re"], len(paths))
    assert (np.abs(survivors.mean(0) - expected["mean"]) < 4 * np.array(expected["sd"]) / len(survivors) ** 0.5).all()
    assert (paths.exit_state[paths.exit_wall == 0, 2] == 1).all()


@pytest.mark.parametrize("name", ANSWERS)
def test_examples_match_their_exact_survival(name):
    start, answer = ANSWERS[name]
    paths = sample(example(name), start, bs.load_case(example(name)).horizon * np.array([0.1, 0.5]), 20_000)
    assert_share(paths.survival(), answer(start, paths.times), len(paths), bias=0.002)


def test_drift_gives_wall_shares_and_mean_exit_time():
    speeds = np.repeat([0.5, 2.0], 20_000)
    paths = sample(example("drift"), 0.2, [20], params={"v": speeds})
    for speed in (0.5, 2.0):
        chosen, (high, mean) = paths[speeds == speed], drift_exits(0.2, speed)
        assert_share((chosen.exit_wall == paths.walls.index("x_high")).mean(), high, len(chosen))
        assert abs(chosen.exit_time.mean() - mean) < 4 * stats.sem(chosen.exit_time)


@pytest.mark.parametrize(("scheme", "order"), [("euler", 1), ("heun", 2)])
def test_convergence_order_and_limit(scheme, order):
    case = interval_case(drift=["-x + t"], diffusion=[0], scheme=scheme, dt_obs=1)
    steps = np.array([0.2, 0.1, 0.05])
    errors = [abs(sample(case, 0.5, [1], 1, dt=float(dt)).state.item() - 1.5 / np.e) for dt in steps]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(order, abs=0.15)
    assert errors[-1] < 0.5 * steps[-1] ** order


@pytest.mark.parametrize(
    "domain",
    [
        {"box": {name: {"range": [-1, 1], "walls": "reflect"} for name in "xy"}},
        {"ball": {"center": [0, 0], "radius": 1, "wall": "reflect"}},
        {"polygon": {"vertices": [[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]], "walls": "reflect"}},
    ],
)
def test_co_normal_reflection_keeps_the_uniform_law(domain):
    simulator = bs.load_simulator(example("correlated"), compile=False, domain=domain, dt=0.0025)
    paths = simulator.sample(simulator.starts("uniform", 20_000), [0.5])
    ours, uniform = paths.state[:, 0], simulator.starts("uniform", 20_000, seed=1)
    assert paths.survival() == 1
    for direction in ([1, 0], [1, 1], [1, -1]):
        assert stats.ks_2samp(ours @ direction, uniform @ direction).pvalue > 1e-3


def test_a_square_polygon_is_a_box():
    square = {"polygon": {"vertices": [[0, 0], [0, 1], [1, 1], [1, 0]], "walls": ["absorb", "reflect"] * 2}}
    paths = sample(example("disk"), [0.3, 0.9], [0.1, 0.4], 20_000, domain=square)
    assert_share(paths.survival(), interval_survival(np.array([0.3]), paths.times, 1)[0], len(paths), bias=0.002)
    left = paths.exit_wall >= 0
    np.testing.assert_allclose(paths.exit_state[left, 0], paths.exit_wall[left], atol=1e-6)


def test_langevin_covariance():
    everywhere = {"box": {name: {"range": ["-inf", "inf"], "walls": "open"} for name in "xv"}}
    paths = sample(example("langevin"), [0, 0], [1], drift=["v", 0], domain=everywhere)
    np.testing.assert_allclose(np.cov(paths.state[:, 0].T), [[1 / 3, 1 / 2], [1 / 2, 1]], rtol=0.04)


class Decay:
    noise_type, sde_type = "general", "ito"

    def f(self, t, y):
        return -y

    def g(self, t, y):
        return torch.stack([0.6 + 0 * y, 0.8 + 0 * y], dim=2)


@pytest.mark.parametrize("compile", [False, True])
def test_a_torchsde_object_is_the_same_as_its_formulas(compile, caplog):
    spec = {key: value for key, value in interval_case().items() if key not in ("drift", "diffusion")}
    ours = sample({**spec, "sde": Decay()}, 0.5, [0.2], 2000, compile)
    formulas = sample(interval_case(drift=["-x"], diffusion=[[0.6, 0.8]]), 0.5, [0.2], 2000)
    assert ours.context_names == () and "uncompiled" not in caplog.text
    assert np.isclose(ours.state, formulas.state, atol=1e-4, equal_nan=True).mean() > 0.995
    with pytest.raises(bs.BsdeError, match="only Itô"):
        bs.load_simulator({**spec, "sde": type("Other", (Decay,), {"sde_type": "stratonovich"})()})


def test_a_domain_far_from_the_origin_compiles(caplog):
    far = interval_case(drift=["-t"], domain={"box": {"x": {"range": [1000, 1001], "walls": "absorb"}}})
    compiled, plain = (sample(far, 1000.5, [0.2], 2000, compile).state for compile in (True, False))
    assert compiled.dtype == np.float64 and "uncompiled" not in caplog.text
    assert np.isclose(compiled, plain, rtol=0, atol=1e-4, equal_nan=True).mean() > 0.995


def test_without_a_compiler_the_same_code_runs(monkeypatch, caplog):
    monkeypatch.setattr("torch._inductor.compile", lambda *_: (_ for _ in ()).throw(RuntimeError("no compiler")))
    np.testing.assert_array_equal(sample("brownian", 1, [1], 100, True).state, sample("brownian", 1, [1], 100).state)
    assert "uncompiled" in caplog.text


def test_a_path_does_not_depend_on_the_times_recorded():
    dense, sparse = (sample("brownian", 1, times, 500) for times in ([0.05, 0.5, 1], [1]))
    np.testing.assert_array_equal(dense.exit_time, sparse.exit_time)


def test_a_nan_names_the_state():
    with pytest.raises(bs.BsdeError, match=r"NaN or infinite at x=0\.[0-4]"):
        sample(interval_case(drift=["sqrt(x - 0.5)"], scheme="euler"), 0.6, [1], 100)


@pytest.mark.parametrize("stiffness", [150, 300])
def test_a_coarse_step_is_caught(stiffness):
    walls = {"box": {"x": {"range": [-1, 1], "walls": "reflect"}}}
    with pytest.raises(bs.BsdeError, match=r"case\.dt"):
        check_time_step(bs.load_simulator(interval_case(drift=[f"-{stiffness} * x"], domain=walls)))
    check_time_step(bs.load_simulator(interval_case(drift=["-5 * x"], domain=walls)))


def test_the_generator_is_xoshiro128_plus():
    words = seed_words(3, torch.Generator().manual_seed(0))
    noise, (a, b, c, d) = Noise(words, torch.float32), (int(word) % 2**32 for word in words[:, 0])
    for _ in range(50):
        assert int(noise.bits()[0]) % 2**32 == (a + d) % 2**32
        shifted = (b << 9) % 2**32
        c, d = c ^ a, d ^ b
        b, a = b ^ c, a ^ d
        c, d = c ^ shifted, (d << 11 | d >> 21) % 2**32


def test_normals_are_normal_and_independent():
    noise = Noise(seed_words(200_000, torch.Generator().manual_seed(1)), torch.float64)
    draws = torch.stack([*noise.normals(3), noise.coarse_uniform(), *noise.normals(2)]).numpy()
    assert all(stats.kstest(row, "norm").pvalue > 1e-3 for row in np.delete(draws, 3, axis=0))
    for values in (draws, draws**2):
        assert np.abs(np.corrcoef(values) - np.eye(6)).max() < 4 / 200_000**0.5


def test_compiled_noise_is_the_plain_noise(caplog):
    def draws(*words):
        noise = Noise(words, torch.float32)
        return [*noise.normals(3), noise.log_uniform()]

    words = list(seed_words(200_000, torch.Generator().manual_seed(2)))
    compiled, plain = (torch.stack(f(*words)) for f in (fuse(draws, [row.clone() for row in words]), draws))
    assert "uncompiled" not in caplog.text
    torch.testing.assert_close(compiled, plain, rtol=0, atol=2e-4)
    assert stats.kstest(-compiled[3].numpy(), "expon").pvalue > 1e-3
    assert np.abs(np.corrcoef(compiled.abs()) - np.eye(4)).max() < 4 / 200_000**0.5


@pytest.mark.parametrize(
    ("name", "low", "high"), [("sin", -9, 9), ("erf", -9, 9), ("cos", -9, 9), ("exp", -80, 80), ("log", 1e-9, 50)]
)
def test_polynomials_match_the_library(name, low, high):
    x = torch.linspace(low, high, 100_001)
    absolute = 2e-6 if name in ("sin", "cos", "erf") else 1e-37
    for part in x.split(1000):
        relative = 5e-7 + (name == "exp") * 1.2e-7 * float(part.abs().max())  # the rounding of its argument
        ours, theirs = getattr(polynomials, name)(part), getattr(torch, name)(part)
        torch.testing.assert_close(ours, theirs, rtol=relative, atol=absolute)


def test_polynomials_keep_special_values():
    x = torch.tensor([0.0, -1.0, torch.nan, torch.inf, -torch.inf, 100.0, -200.0])
    for name in ("exp", "log"):
        torch.testing.assert_close(getattr(polynomials, name)(x), getattr(torch, name)(x), equal_nan=True)
