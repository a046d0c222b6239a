import numpy as np
import pytest
import torch
from helpers import TINY, assert_share, example, interval_case
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bounded_sde as bs
from bounded_sde.config import compose
from bounded_sde.core.statistics import kaplan_meier, risk_table, w1_gap
from bounded_sde.core.tracks import tracks_from_paths
from bounded_sde.evaluation.exact import interval_survival
from bounded_sde.learning.dataset import Dataset
from bounded_sde.learning.generator_training import _tuning_loss
from bounded_sde.learning.labels import label_points
from bounded_sde.learning.reverse_ode import solve_as_published, solve_in_angle
from bounded_sde.learning.tasks import Moves
from bounded_sde.sampling.cushions import cushions_for, stretched, unstretched
from bounded_sde.sampling.generators import BranchingGenerator
from bounded_sde.sampling.lags import Regions, extent_of
from bounded_sde.sampling.networks import ACTIVATIONS, Network
from bounded_sde.sampling.noise import StreamNoise
from bounded_sde.sampling.rollout import drop

SMALL = {**TINY, "learn.lags": [1, 2]}


@pytest.mark.parametrize(("solve", "steps"), [(solve_in_angle, 5), (solve_as_published, 1000)])
def test_the_reverse_ode_is_the_quantile_map(solve, steps):
    law = stats.lognorm(0.5)
    neighbours = torch.tensor(law.ppf((np.arange(2048) + 0.5) / 2048), dtype=torch.float32)[None, :, None]
    z = torch.linspace(-2, 2, 21)[None, :, None]
    np.testing.assert_allclose(solve(neighbours, z, steps).ravel(), law.ppf(stats.norm.cdf(z.ravel())), atol=0.03)


def test_labels_stay_finite_on_atoms_and_far_noise():
    neighbours = torch.zeros(1, 64, 2)
    neighbours[0, 0, 0] = 1e6
    for solve in (solve_in_angle, solve_as_published):
        assert solve(neighbours, torch.tensor([[[8.0, -8.0], [0.0, 0.0]]]), 8).isfinite().all()


def test_neighbours_are_found_across_a_periodic_seam():
    points = np.linspace(0, 1, 1000, endpoint=False)[:, None]
    targets = torch.tensor(np.sin(2 * np.pi * points), dtype=torch.float32)
    settings = compose({}, "default", {})["label"]
    y, radius = label_points(points, np.ones(1), targets, np.array([[-1e-20]]), torch.ones(1, 1, 1), 41, settings)
    assert radius == pytest.approx(0.02) and abs(y.item()) < 1e-3


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_network_gives_the_same_in_training_and_in_use(activation):
    stream = torch.Generator().manual_seed(0)
    network, x = Network.random([4, 9, 7, 5], activation, stream), torch.randn(4, 20_001, generator=stream)
    x[0] = 1
    with torch.no_grad():
        used = network(x, outputs=3)
    hidden = x
    for layer in network.layers[:-1]:
        hidden = torch.cat([x[:1], ACTIVATIONS[activation](layer @ hidden)])
    for outputs in (used, network(x)[:3]):
        torch.testing.assert_close(outputs, network.layers[-1][:3] @ hidden)


def test_replays_teach_exits_that_few_paths_cannot():
    case = interval_case(diffusion=["s"], vary={"s": [0.3, 0.6]}, dt=0.05, horizon=0.8)
    settings = {**TINY, "simulate.paths": 4000, "learn.lags": [1, 2, 4], "exit.steps": 400, "exit.replays": 8}
    model = bs.train(case, "quick", settings=settings)
    x = np.linspace(0.02, 0.98, 25)
    for time in (0.1, 0.4):
        error = 1 - model.exit_probability(x[:, None], time, {"s": 0.5})
        error -= interval_survival(x, np.array([0.25 * time]), 1)[:, 0]
        assert np.sqrt(np.mean(error**2)) < 0.005  # over seeds, up to 0.0033; without replays, 0.01 or more


def test_a_generator_draws_from_its_own_density():
    stream = torch.Generator().manual_seed(0)
    networks = [Network.random([1 + before, 7, 9], "silu", stream) for before in range(2)]
    for network in networks:
        network.layers[-1] *= 12
    generator = BranchingGenerator(networks, np.array([2.0, 0.0, 0.5]), np.zeros((0, 3)), torch.float32)
    one = torch.ones(1, 70_000)  # whole chunks, and a rest
    first, still, second = generator.sample(StreamNoise(stream, 70_000), list(one))
    log_chance, noise, _ = generator.branches(torch.stack([one[0], first / 2, second / 0.5]))
    quantiles = (log_chance.exp() * torch.special.ndtr(noise)).sum(1).numpy()
    assert not still.any() and abs(np.corrcoef(quantiles)[0, 1]) < 4 / 70_000**0.5
    assert min(stats.kstest(row, "uniform").pvalue for row in quantiles) > 1e-3


@pytest.mark.parametrize("name", ["runaway", *map(example, ["annulus", "tokamak", "huge"])])
def test_cushions_give_back_what_they_were_given(name):
    simulator = bs.load_simulator(name)
    domain, faces = simulator.case.domain, list(range(len(simulator.case.domain.kinds)))
    paths = simulator.sample(
        simulator.starts(simulator.case.spec.get("start", "uniform"), 4000), [0, 5 * simulator.case.dt_obs]
    )
    starts, ends = torch.from_numpy(paths.state[paths.exit_wall < 0]).double().permute(1, 2, 0)
    cushions = cushions_for(domain, faces, np.full(len(faces), 0.02), starts, ends)
    there = stretched(domain, ends, cushions, np.random.default_rng(0))
    assert (domain.clearance(there) < 0).any()
    back = torch.stack(domain.confine(unstretched(domain, there, cushions), starts, faces))
    assert ((back - ends).abs().amax(0) > 0.02 * cushions[:, 1].max()).double().mean() < 2e-3


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_dropping_keeps_the_rest_together(flags):
    leaves, index = torch.tensor(flags), torch.arange(len(flags))
    kept, rows = drop([index.clone(), torch.stack([index, -index])], leaves, leaves.nonzero()[:, 0])
    assert sorted(kept.tolist()) == index[~leaves].tolist() and rows.equal(torch.stack([kept, -kept]))


def test_statistics_match_scipy():
    stream = np.random.default_rng(0)
    one, other = stream.normal(size=500), stream.normal(0.3, 2, size=700)
    assert w1_gap(one, other).size == pytest.approx(stats.wasserstein_distance(one, other) / other.std())
    nulls = np.array([w1_gap(*stream.normal(size=(2, 400))) for _ in range(300)])
    assert nulls[:, 0].mean() == pytest.approx(nulls[:, 1].mean(), rel=0.1)
    stays, exited = stream.integers(0, 9, 300), stream.random(300) < 0.6
    expected = stats.ecdf(stats.CensoredData(uncensored=stays[exited] + 1, right=stays[~exited])).sf
    np.testing.assert_allclose(
        kaplan_meier(*risk_table(0 * stays, stays, exited, 8))[0], expected.evaluate(np.arange(1, 9))
    )


def test_a_rare_wall_that_the_reference_missed_is_a_small_gap():
    reference = np.zeros(900)
    rare, common = (np.r_[np.full(count, 6.0), reference[count:]] for count in (3, 90))
    assert w1_gap(rare, reference).size < 0.2 and w1_gap(rare, reference).excess() == 0
    assert w1_gap(common, reference).excess() > 0.3


@pytest.mark.parametrize("start", [0.5, 2, 5])
def test_the_surrogate_follows_the_series(brownian_model, start):
    paths = brownian_model.sample(np.full((100_000, 1), start), [3])
    grid = np.arange(1, 61) * 0.05
    # The bias is that of 200,000 training paths, of which about ten thousand start near each point.
    assert_share(
        (paths.exit_time[:, None] > grid).mean(0), interval_survival(np.array([start]), grid, 6)[0], len(paths), 0.015
    )


@pytest.mark.parametrize("kind", ["simulator", "surrogate", "compiled surrogate"])
def test_both_samplers_keep_the_contract(kind, brownian_model):
    surrogate = bs.Surrogate(brownian_model.tree, compile=kind == "compiled surrogate")
    sampler = bs.load_simulator("brownian") if kind == "simulator" else surrogate
    x0, times = torch.linspace(0.01, 5.99, 3000)[:, None], [0, 0.3, 0.7, 2.05]
    paths = sampler.sample(x0, times, seed=0)
    left = paths.exit_wall >= 0
    np.testing.assert_array_equal(paths.state[:, 0], x0)
    np.testing.assert_array_equal(np.isnan(paths.state[:, :, 0]), paths.exit_time[:, None] <= paths.times)
    np.testing.assert_array_equal(np.isfinite(paths.exit_time), left)
    np.testing.assert_array_equal(paths.exit_state[:, 0], np.where(left, 6.0 * paths.exit_wall, np.nan))
    assert np.nanmin(paths.state) > 0 and np.nanmax(paths.state) < 6 and left.any()
    np.testing.assert_array_equal(sampler.sample(x0, times, seed=0).state, paths.state)
    same = np.full((3000, 1), 3.0)
    assert len(np.intersect1d(*(sampler.sample(same, [0.1], seed).state for seed in (0, 1)))) < 30  # float32 ties
    for x, when, message in [([[7.0]], [1], "x=7 is outside"), ([[np.nan]], [1], "outside"), ([1.0], [1], "shape"),
                             ([[1.0]], [0.07], "not a multiple"), ([[1.0]], [1, 0.5], "must increase")]:  # fmt: skip
        with pytest.raises(bs.BsdeError, match=message):
            sampler.sample(x, when)


@given(st.integers(0, 2**32), st.integers(1, 3), st.integers(0, 5), st.floats(0.02, 0.9))
def test_barred_regions_are_found_as_the_tree_finds_them(seed, axes, depth, share):
    stream = np.random.default_rng(seed)
    # Rounding puts many points on a cut, as a clamped wall does.
    trained, points = (stream.normal(0, size, (axes, 300)).round(1).astype("f4") for size in (1, stream.uniform(0, 2)))
    regions, points = Regions.of(trained, depth), torch.from_numpy(points)
    chosen = stream.random(len(regions)) < share
    found = regions.among(points, extent_of(points), chosen)
    assert (chosen[regions.locate(points)] == (False if found is None else found.numpy())).all()


def test_a_lag_is_not_used_where_it_failed(brownian_model):
    model = bs.Surrogate(brownian_model.tree)
    longest = model.lags[-1]
    x0 = np.linspace(0.1, 5.9, 2000)[:, None]
    region = model.regions.locate(torch.from_numpy(x0.T)).numpy()
    usable = np.arange(len(model.regions)) % 2 == 0
    model.lag_records[longest] = {**model.lag_records[longest], "usable": usable}
    model.jumps.generators[longest].scale = np.zeros(1)  # so that whoever takes this lag stays put
    model.jumps.generators[longest].cushions = np.zeros((0, 3))
    paths = model.sample(x0, [longest * 0.05])
    stayed = np.isinf(paths.exit_time)
    np.testing.assert_array_equal(
        np.isclose(paths.state[stayed, 0, 0], x0[stayed, 0], rtol=1e-7), usable[region[stayed]]
    )


def test_a_saved_model_is_the_same_model(brownian_model, tmp_path):
    bs.save_model(brownian_model, tmp_path / "model.h5")
    x0 = np.ones((100, 1))
    np.testing.assert_array_equal(
        bs.load_model(tmp_path / "model.h5").sample(x0, [2]).state, brownian_model.sample(x0, [2]).state
    )


@pytest.mark.parametrize(
    "name", ["runaway", "cellular", *map(example, ["annulus", "tokamak", "langevin", "double_well", "huge", "tiny"])]
)
def test_every_kind_of_domain_trains_and_keeps_survivors_inside(name):
    case = bs.load_case(name)
    case = case.changed(horizon=4 * case.dt_obs)
    model = bs.train(case, "quick", settings={**SMALL, "simulate.check_dt": False})
    paths = model.sample(model.tree["starts"][:500], [3 * case.dt_obs], extrapolate=True)
    assert (case.domain.clearance(torch.from_numpy(paths.survivors(0).T)) >= 0).all()
    exits = torch.from_numpy(paths.exit_state[paths.exit_wall >= 0].T)
    assert (case.domain.clearance(exits).abs() <= 8 * case.domain.rounding(model.dtype)).all()
    assert np.isfinite(paths.survivors(0)).all() and len(paths.survivors(0))


def test_parameters_and_time_are_context():
    case = interval_case(drift=["k * t"], diffusion=[0.1], vary={"k": [-1, 1]}, horizon=0.6)
    case["domain"] = {"box": {"x": {"range": [-2, 2], "walls": "reflect"}}}
    model = bs.train(case, "quick", settings={"learn.lags": [1, 3]})
    k = np.repeat([-0.8, 0.5], 5000)
    ends = model.sample(np.zeros((10_000, 1)), [0.6], params={"k": k}).state.reshape(2, -1)
    np.testing.assert_allclose(ends.mean(1), [-0.8 * 0.18, 0.5 * 0.18], atol=0.015)
    for times, params in (([0.6], {"k": 2}), ([1.0], {"k": 0})):
        with pytest.raises(bs.ExtrapolationError, match="extrapolate"):
            model.sample([[0.0]], times, params=params)
        assert model.sample([[0.0]], times, params=params, extrapolate=True).survival() == 1


def test_a_model_refuses_to_run_off_its_range():
    line = {"box": {"x": {"range": ["-inf", "inf"], "walls": "open"}}}
    model = bs.train(
        interval_case(drift=[5], diffusion=[0.1], domain=line, train_start={"x": [0, 1]}), "quick", settings=SMALL
    )
    assert model.sample(np.zeros((50, 1)), [0.5]).survival() == 1
    with pytest.raises(bs.ExtrapolationError, match="reaches x="):
        model.sample(np.zeros((50, 1)), [5])


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"learn.variant": "all"}, "learn.variant=hybrid"),
        ({"learn.variant": "confined"}, "learn.variant=hybrid"),
        ({**TINY, "simulate.paths": 100}, "simulate.paths"),
    ],
)
def test_bad_models_fail_their_verdict(settings, advice):
    case = bs.load_case("brownian", checks={"starts": [[0.3]], "times": [0.05, 1]})
    evaluation = bs.evaluate(bs.train(case, "quick", settings=settings), case, paths=20_000)
    assert not evaluation.passed and advice in evaluation.metrics["advice"][0]


@pytest.mark.parametrize("offset", [0, 0.02])
def test_the_tuning_loss_is_flat_only_at_the_true_law(offset):
    count, stream = 100_000, np.random.default_rng(0)
    law = np.array([np.log([0.95, 0.05]), [0, 2], np.log([0.1, 0.5])])  # log odds, shifts, log gains
    branch = stream.choice(2, count, p=np.exp(law[0]))
    targets = torch.from_numpy(stream.normal(law[1, branch] + offset, np.exp(law[2, branch])))
    outputs = torch.tensor(law)[:, None, :, None].repeat(1, 1, 1, count).requires_grad_()
    odds, shift, gain = outputs[0], outputs[1], outputs[2].exp()
    _tuning_loss(odds.log_softmax(1), (targets - shift) / gain, gain).sum().backward()
    scores = outputs.grad.mean(-1) / outputs.grad.std(-1) * count**0.5
    assert (scores.abs().max() < 4) == (offset == 0)


def test_a_fair_model_passes_and_names_stay_text(brownian_model, tmp_path):
    loose = dict.fromkeys(["survival", "exit_time", "wall_share"], 0.02) | {
        "w1": 0.05,
        "exit_state": 0.1,
        "exit_probability": 0.05,
    }
    case = bs.load_case("brownian", checks={"starts": [[2]], "times": [1]}, tolerance=loose)
    model = bs.Surrogate({**brownian_model.tree, "case": {**case.spec, "name": "<script>$x^$</script>"}})
    evaluation = bs.evaluate(model, case, paths=20_000)
    assert evaluation.passed, evaluation.summary()
    bs.save_report(evaluation, model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "Verdict: PASS" in page


@pytest.mark.parametrize("name", ["brownian", "cellular", "runaway"])
def test_the_papers_recipe_runs(name):
    sizes = {"simulate.paths": 2000, "label.anchors": 32, "label.steps": 20, "label.neighbours": 64, "exit.steps": 3}
    case = bs.load_case(name)
    model = bs.train(case.changed(horizon=2 * case.dt_obs), "paper", settings={**sizes, "generator.label_steps": 3})
    assert model.lags == (1,) and not model.case.bridge
    assert np.isfinite(model.sample(model.starts(case.spec["start"], 50), [case.dt_obs]).survivors(0)).all()


def dataset_of(simulator, count):
    times = np.arange(simulator.case.observations + 1) * simulator.case.dt_obs
    tracks = tracks_from_paths([simulator.sample(simulator.starts("uniform", count), times)], count * len(times))
    return Dataset(simulator.case, tracks, compose({}, "default", {})["learn"], 0, torch.device("cpu"))


@pytest.mark.parametrize("drift", ["0", "2 * t"])
def test_four_dimensions_learn_from_fresh_jumps(drift):
    box = {name: {"range": [0, 1], "walls": "absorb" if name == "a" else "periodic"} for name in "abcd"}
    case = interval_case(state=list("abcd"), drift=[0, drift, 0, 0], diffusion=[0.3] * 4, domain={"box": box})
    simulator, stream = bs.load_simulator(case, horizon=0.3), np.random.default_rng(0)
    data = dataset_of(simulator, 5000)
    stored, fresh = (Moves(data, 2, given).training_draws(10**6, stream)(30_000) for given in (None, simulator))
    assert Moves(data, 2, simulator).supply > 100 * Moves(data, 2).supply  # or training would stop early
    assert fresh.target.shape == (4, 30_000) and len(fresh.target[2].unique()) > 3 * len(stored.target[2].unique())
    assert (fresh.state[0] < 0.05).sum() > 2 * (stored.state[0] < 0.05).sum()
    assert stats.kstest(fresh.target[2], stats.norm(0, 0.3 * 0.2**0.5).cdf).pvalue > 1e-3
    if data.timed:
        start = fresh.context[0]
        assert start.max() < 0.15
        assert abs((fresh.target[1] - ((start + 0.2) ** 2 - start**2)).mean()) < 0.005


@pytest.mark.parametrize("replayed", [False, True])
def test_jumps_follow_a_sheared_rotation_round_a_periodic_axis(replayed):
    box = {name: {"range": [0, 1], "walls": "absorb" if name == "a" else "periodic"} for name in "abcd"}
    case = interval_case(
        state=list("abcd"), drift=[0, "3 * a", 0, 0], diffusion=[0.03, 0.03, 1, 0], domain={"box": box}
    )
    simulator, stream = bs.load_simulator(case, horizon=0.5), np.random.default_rng(0)
    task = Moves(dataset_of(simulator, 30_000), 5, simulator if replayed else None)
    examples = task.training_draws(20_000, stream)(5000)  # so few that only some are fresh
    assert task.unwrapped_axes == [1] and examples.target[2].abs().max() <= 0.5
    assert examples.target.shape == (4, 5000) and (examples.target[1] - 1.5 * examples.state[0]).abs().max() < 0.15
