"""Pairs, gaps, exits and censoring, on tables small enough to count by hand."""

import json
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from bounded_sde.core.case import Case
from bounded_sde.core.domains import build_domain
from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks import import_tracks, pieces, source_files, tidying, walls

UNIT = {"box": {"x": {"range": [0, 1], "walls": "absorb"}}}
STATUS = {"column": "status", "values": ["lost"]}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Import rows of (id, time, x), or of (id, time, x, status)."""
    path = tmp_path_factory.mktemp("rows") / "tracks.csv"

    def load(rows, dt_obs=1, domain=None, exit="none", **data):
        pd.DataFrame(rows, columns=["id", "time", "x", "status"][: len(rows[0])]).to_csv(path, index=False)
        data = {"file": str(path), "track": "id", "time": "time", "exit": exit, **data}
        return import_tracks(Case({"state": ["x"], "dt_obs": dt_obs, "domain": domain, "data": data}))

    return load


def track(times, x=0.5, id=0):
    return [(id, time, value) for time, value in zip(times, np.broadcast_to(x, len(times)), strict=True)]


def counts(summary):
    return tuple(summary[name] for name in ("tracks", "stay_pairs", "exits", "censored", "gaps"))


def test_missing_frames_split_a_track(load):
    tracks, summary = load(track([0, 1, 2, 5, 6]), time_context="auto")
    assert counts(json.loads(json.dumps(summary))) == (1, 3, 0, 1, 1)
    assert tracks.length.tolist() == [3, 2] and tracks.start_time.tolist() == [0, 5]
    assert tracks.track.tolist() == [0, 0] and tracks.params.shape == (2, 0) and tracks.end_time == 6


@pytest.mark.parametrize(("last", "delay"), [(150, 0.5), (180, np.nan)])
def test_an_exit_closes_the_interval_it_falls_in(load, last, delay):
    tracks, summary = load(track([0, 60, 120, last], [0.5, 0.6, 0.7, 1.2]), 60, UNIT, "outside")
    assert counts(summary) == (1, 2, 1, 0, 0)
    np.testing.assert_equal(tracks.exit_delay, [delay])
    assert tracks.walls[tracks.exit_wall[0]] == "x_high" and tracks.exit_state.tolist() == [[1]]


@pytest.mark.parametrize(
    ("domain", "wall", "place"),
    [
        ({"ball": {"center": [0, 0], "radius": 2, "wall": "absorb"}}, "sphere", [1.6, 1.2]),
        ({"polygon": {"vertices": [[-1, -1], [3, -1], [3, 4], [-1, 4]], "walls": "absorb"}}, "edge_1", [3, 3]),
    ],
)
def test_exits_land_on_curved_walls(tmp_path, domain, wall, place):
    np.save(tmp_path / "paths.npy", [[[0, 0], [1, 1], [4, 3], [0, 0]]])
    data = {"file": str(tmp_path / "paths.npy")}
    tracks, summary = import_tracks(Case({"state": ["x", "y"], "dt_obs": 1, "domain": domain, "data": data}))
    assert summary["exit_rule"] == "outside" and tracks.walls[tracks.exit_wall[0]] == wall
    np.testing.assert_allclose(tracks.exit_state, [place])


def test_longitudes_wrap(load):
    globe = {"box": {"x": {"range": [-180, 180], "walls": "periodic"}}}
    for last in -179.9, 180.1:
        tracks, _ = load(track([0, 1, 2], [179.7, 179.9, last]), domain=globe)
        np.testing.assert_allclose(tracks.state[:, 0], [179.7, 179.9, -179.9])
        np.testing.assert_allclose(np.diff(tracks.state[:, 0]) % 360, 0.2)


def test_a_repeated_time_names_the_track(load):
    rows = track([0, 1], id="good") + track([0, 1, 1], id="buoy 7")
    with pytest.raises(BsdeError, match="track 'buoy 7' has two rows at time 1"):
        load(rows)
    assert load(rows, duplicates="set_aside")[1]["set_aside"] == {"rows of tracks that repeat a time": 3}


def test_epoch_seconds_keep_their_precision(load):
    tracks, summary = load(track(1_700_000_001 + 600 * np.arange(4)), 600, tolerance=1e-9)
    assert summary["stay_pairs"] == 3 and tracks.start_time.tolist() == [1_700_000_001]


def test_an_exit_after_a_gap_is_censored(load):
    _, summary = load(track([0, 1, 3, 4], [0.5, 0.5, 2, 0.5]), domain=UNIT, exit="outside")
    assert counts(summary) == (1, 1, 0, 1, 1)
    assert summary["set_aside"] == {"rows after an exit": 1, "exit records after a gap": 1}


def test_exits_away_from_the_walls_keep_their_place(load):
    rows = [(0, 0, 0.5, "ok"), (0, 1, 0.6, " Lost"), (1, 0, 0.2, "ok"), (1, 1, np.nan, "lost")]
    tracks, summary = load(rows, domain=UNIT, exit=STATUS)
    assert tracks.walls == ("exit",) and tracks.exit_wall.tolist() == [0, 0]
    assert tracks.exit_state.tolist() == [[0.6], [0.2]] and summary["exits_without_position"] == 1


def test_track_end_spares_the_tracks_that_reach_the_end_of_the_record(load):
    rows = track([0, 1, 2, 3]) + track([0, 1], id=1) + track([0, 1, 1.25], id=2) + track([0], id=3)
    tracks, summary = load(rows, exit="track_end")
    assert counts(summary) == (4, 5, 3, 1, 0) and tracks.length.tolist() == [4, 2, 2, 1]
    np.testing.assert_equal(tracks.exit_delay, [np.nan, np.nan, 0.25, np.nan])


def test_track_end_sets_aside_only_rows_that_the_file_has(load):
    rows = track(range(9)) + track(range(4), [0.5, 1, 0.5, 0.5], id=1)
    assert load(rows, domain=UNIT, exit="track_end")[1]["set_aside"] == {"rows after an exit": 2}


def test_finer_rows_are_thinned(load):
    rows = track(range(10)) + track(range(1, 7), [0.5] * 5 + [2], 1) + track(range(10), [0.5] * 9 + [2], 2)
    tracks, summary = load(rows, 4, UNIT, "outside")
    assert tracks.length.tolist() == [3, 2, 3] and tracks.exit_wall.tolist() == [-1, 1, -1]
    assert tracks.exit_delay[1] == 0.25
    assert summary["set_aside"]["exit records in an interval that outlasts the record"] == 1


def test_irregular_spacing_needs_a_tolerance(load):
    rows = track([0, 1801, 3602, 5400, 7180, 7181, 8990, 50_000])
    with pytest.raises(BsdeError, match=r"irregular.*case\.data\.tolerance"):
        load(rows, 1800)
    assert load(rows, 1800, tolerance=30)[1]["stay_pairs"] == 5


def test_rows_beyond_a_reflecting_wall_are_set_aside(load):
    mirror = {"box": {"x": {"range": [0, 1], "walls": "reflect"}}}
    _, summary = load(track(range(5), [0, 0.5, -0.1, 0.5, 1]), domain=mirror)
    assert counts(summary) == (1, 2, 0, 1, 1) and sum(summary["set_aside"].values()) == 1
    with pytest.raises(BsdeError, match="most of the data lies outside"):
        load(track(range(5), 7), domain=mirror)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exit": None}, "case.data.exit is missing"),
        ({"exit": "outside"}, "needs an absorbing wall"),
        ({"exit": "stranded"}, "unknown rule"),
        ({"exit": {"column": "status", "values": ["lots"]}}, "did you mean 'lost'"),
        ({"exit": {"column": "status", "values": ["ok"]}}, "exit on their first row"),
        ({"track": None}, "case.data.track is missing"),
        ({"time": "tme"}, "did you mean 'time'"),
        ({"tolerance": 0.5}, "below half of dt_obs"),
        ({"dt_obs": 0.1}, "usual step is 1"),
        ({"dt_obs": 2.5}, "usual step is 1"),
        ({"format": "korc"}, "layout of table"),
        ({"file": "nowhere/*.csv"}, "no file matches"),
        ({"trak": "id"}, "did you mean 'track'"),
    ],
)
def test_bad_settings_are_named(load, changes, message):
    with pytest.raises(BsdeError, match=message):
        load([(0, time, 0.5, "lost" if time == 3 else "ok") for time in range(4)], **changes)


def test_ids_in_different_files_are_different_tracks(tmp_path):
    folder = tmp_path / "run [1]"
    folder.mkdir()
    for name, day in ("b.csv", 1), ("a.csv", 3):
        (folder / name).write_text(f"id,time,x\n1,2024-05-0{day},0\n1,2024-05-0{day + 1},1\n")
    data = {"file": str(folder / "*.csv"), "track": "id", "time": "time", "exit": "none"}
    case = Case({"state": ["x"], "dt_obs": 86400, "data": data})
    assert [path.name for path in source_files(case)] == ["a.csv", "b.csv"]
    tracks, summary = import_tracks(case)
    assert tracks.track.tolist() == [0, 1] and tracks.start_time.tolist() == [2 * 86400, 0]
    assert summary["time_origin"] == "2024-05-01T00:00:00" and tracks.end_time == 3 * 86400


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sets(st.integers(0, 9), min_size=1), st.integers(1, 14)), max_size=5),
    st.randoms(use_true_random=False),
)
def test_pairing_agrees_with_a_count_row_by_row(load, drawn, random):
    rows, pairs, exits = [], set(), set()
    for id, (frames, lost) in enumerate([(set(range(10)), 99)] * 2 + drawn):
        frames |= {min(frames) - 1}
        lost += min(frames)
        rows += [(id, frame, 100 * id + frame, "lost" if frame == lost else "ok") for frame in frames]
        last = lost if lost in frames else 99
        for frame in frames:
            if frame + 1 in frames and frame < last:
                (exits if frame + 1 == last else pairs).add(100 * id + frame)
    rows += [(99, 0, -99, "ok"), (99, 1, -98, "lost")]
    random.shuffle(rows)
    tracks, summary = load(rows, exit=STATUS)
    x, ends = tracks.state[:, 0], np.cumsum(tracks.length) - 1
    assert set(np.delete(x, ends)) == pairs and (np.delete(np.diff(x), ends[:-1]) == 1).all()
    assert set(x[ends[tracks.exit_wall >= 0]]) == exits | {-99}
    assert len(x) + summary["exits"] + sum(summary["set_aside"].values()) == summary["rows"] == len(rows)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(2, 6), st.integers(0, 9), st.sampled_from([0.2, 0.7, 2, np.nan])), max_size=20),
    st.sampled_from(["outside", "track_end", "none"]),
    st.sampled_from([1, 2]),
)
def test_the_size_of_the_pieces_changes_nothing(load, drawn, exit, dt_obs):
    rows = [*drawn, *(row for id in (0, 1, 7, 8, 9, 10, 11) for row in track(range(10), id=id))]

    def imported():
        tracks, summary = load(rows, dt_obs, UNIT, exit, duplicates="set_aside", tolerance=0.1)
        return vars(tracks), summary

    with patch.multiple(pieces, SORTED_TOGETHER=1, PIECE=1):
        track_by_track = imported()
    np.testing.assert_equal(track_by_track, imported())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["outside", "track_end", "none", STATUS]),
    st.sampled_from([1, 2]),
    st.sampled_from([1, 64, 1 << 19]),
)
def test_skipping_routine_rows_changes_nothing(load, seed, exit, dt_obs, piece):
    stream, ids = np.random.default_rng(seed), np.tile(np.arange(12) * (seed % 1000 + 1), 20)
    time = np.repeat(np.arange(20), 12) + stream.choice([0, 1, -0.5, -2.5], 240, p=[0.97, 0.01, 0.01, 0.01])
    time = time * np.where(ids < ids[seed % 12], 1, dt_obs)  # some tracks are finer than others
    x = np.where(stream.random(240) < 0.95, stream.random(240), stream.choice([0, 2, np.nan], 240))
    rows = [*zip(ids, time, x, np.where(stream.random(240) < 0.02, "lost", "ok"), strict=True), (-1, 0, 0.5, "lost")]

    def imported():
        tracks, summary = load(rows, dt_obs, UNIT, exit, duplicates="set_aside", tolerance=0.1)
        return vars(tracks), summary

    with patch.object(tidying, "outline", lambda table, settings: table):
        row_by_row = imported()
    with patch.multiple(pieces, SORTED_TOGETHER=piece, PIECE=piece):
        np.testing.assert_equal(imported(), row_by_row)


def test_a_file_whose_every_track_is_set_aside_says_why(load):
    with pytest.raises(BsdeError, match="3 rows of tracks that repeat a time"):
        load(track([0, 1, 1]), duplicates="set_aside")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_table_is_inside_a_polygon_where_matplotlib_says(dtype):
    stream = np.random.default_rng(0)
    corners = stream.uniform(0.2, 1, 17) * np.exp(2j * np.pi * np.arange(17) / 17)
    vertices = np.stack([5 + 3 * corners.real, corners.imag], 1)
    domain = build_domain({"polygon": {"vertices": vertices.tolist(), "walls": "absorb"}}, "xy", {})
    points = stream.uniform((1, -1.2), (9, 1.2), (50_000, 2)).astype(dtype)
    points[:3, 0] = np.nan, 9.97e36, -np.inf
    clear = np.append([True] * 3, np.abs(domain.clearance(points[3:].T)) > 1e-4)
    inside = walls.well_inside(domain, list(points.T))
    np.testing.assert_array_equal(inside[clear], Outline(vertices).contains_points(points[clear]))


@pytest.mark.parametrize("dt_obs", [1, 2])
def test_shuffling_a_table_of_many_pieces_changes_nothing(load, dt_obs):
    stream = np.random.default_rng(0)
    rows = [(id, time, stream.random(), "ok") for id in range(30) for time in range(20) if stream.random() < 0.9]
    tracks, summary = load(rows, dt_obs, UNIT, "outside")
    with patch.multiple(pieces, SORTED_TOGETHER=32, PIECE=64):
        shuffled, again = load([rows[at] for at in stream.permutation(len(rows))], dt_obs, UNIT, "outside")
    np.testing.assert_equal((vars(shuffled), again), (vars(tracks), summary))
