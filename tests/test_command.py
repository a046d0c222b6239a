import csv
import json
import os
import re
import shlex
import shutil

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from helpers import ROOT, SMALL, assert_same_arrays, bsde
from hydra import compose as hydra_compose
from hydra import initialize_config_dir

import bounded_sde as bs
from bounded_sde.config import CONF, compose, options, plain, read_case_file
from bounded_sde.files.states_file import read_states


@pytest.mark.parametrize("case", options("case"))
@pytest.mark.parametrize("preset", options("preset"))
def test_both_interfaces_compose_the_same_settings(case, preset):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        composed = plain(hydra_compose("config", [f"case={case}", f"preset={preset}"]))
    composed["case"]["name"] = case
    assert composed == compose(read_case_file(case), preset, {})


def test_run_leaves_every_file(finished_run):
    out = finished_run / "out"
    for name in ("trajectories", "labels", "exit", "generator", "model", "samples"):
        with h5py.File(out / f"{name}.h5") as file:
            assert file.attrs["format_version"] == 1 and {"config", "parents"} <= set(file.attrs)
    with h5py.File(out / "labels.h5") as file:
        assert file.attrs["labels_total"] == 3 * len(file["y"]) and np.isfinite(file["y"]).all()
    assert bs.read_paths(out / "trajectories.h5").state.shape == (3000, 61, 1)
    assert json.loads((out / "metrics.json").read_text())["checks"]
    assert "Verdict" in (out / "report.html").read_text() and (out / "figures" / "survival.png").exists()


def test_a_change_rebuilds_only_what_depends_on_it_and_a_failed_verdict_is_status_3(finished_run, tmp_path):
    changes = ["generator.hidden=[7]", "evaluate.strict=true"]
    result = bsde("run", *SMALL, *changes, f"store={finished_run / 'store'}", "out=out", cwd=tmp_path)
    outcomes = dict(re.findall(r"^([\w-]+): (built|reused)", result.stderr, re.MULTILINE))
    assert [outcomes[stage] for stage in ("simulate", "label", "train-exit", "train-gen")] == ["reused"] * 3 + ["built"]
    assert result.returncode == 3 and (tmp_path / "out" / "report.html").exists()


def test_a_model_stands_alone_and_starts_from_a_file(finished_run, tmp_path):
    shutil.copy(finished_run / "out" / "model.h5", tmp_path)
    (tmp_path / "starts.csv").write_text("x\n1\n2.5\n")
    arguments = ["model=model.h5", "generate.start=starts.csv", "generate.times=[0,0.3]", "generate.export=[netcdf]"]
    result = bsde("generate", *arguments, "out=my results (1)", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert bs.read_paths(tmp_path / "my results (1)" / "samples.h5").state[:, 0, 0].tolist() == [1, 2.5]
    assert "x" in xr.load_dataset(tmp_path / "my results (1)" / "samples.nc")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n3,4\n",
        "\ufeffY; X\r\n2;1,5\r\n\r\n4;3\r\n;\r\n",
        "My starts\nid\tx\ty\na\t1.5\t2\nb\t3\t4",
        "# x y\n1.5  2\n3 4\n",
    ],
)
def test_start_files_as_people_save_them(text, tmp_path):
    (tmp_path / "starts.csv").write_text(text)
    assert read_states(tmp_path / "starts.csv", ["x", "y"]).tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("text", ["1,5,2\n", "x;y\n1,500;2\n", "a,b\n1,2\n", "x,y\n# 1,2\n3,4\n", ""])
def test_unclear_start_files_are_refused(text, tmp_path):
    (tmp_path / "starts.csv").write_text(text)
    with pytest.raises(bs.BsdeError, match=r"generate\.start"):
        read_states(tmp_path / "starts.csv", ["x", "y"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "unknown stage"),
        ("run sed=1", "sed.*unknown key"),
        ("run case=runway", "did you mean 'runaway'"),
        ("run case.horizon=0.33", "not a multiple of dt_obs"),
        ("run generate.start=[7]", "x=7 is outside the domain"),
        ("run simulate.paths=0", "simulate.paths"),
        ("run hydra/launcher=joblib", "add -m"),
        ("label simulate.paths=50 label.neighbours=9000", "too few pairs for label.neighbours"),
        ("simulate simulate.paths=100000000000", "needs about .* GB on the disk"),
        ("label simulate.paths=100000000000", "needs about .* GB of memory"),
        pytest.param(
            "run device=cuda", "no CUDA", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has one")
        ),
    ],
)
def test_bad_input_gets_one_line(arguments, message, tmp_path):
    result = bsde(*arguments.split(), cwd=tmp_path)
    errors = [line for line in result.stderr.splitlines() if "built in" not in line]
    assert result.returncode in (1, 2) and len(errors) == 1 and re.search(message, errors[0]), result.stderr


@pytest.mark.parametrize(("stage", "file"), [("simulate", "trajectories.h5"), ("generate", "samples.h5")])
def test_shards_join_to_the_unsharded_result(stage, file, finished_run, tmp_path):
    job = ["case.horizon=0.1", "simulate.paths=280000", "simulate.check_dt=false"]
    if stage == "generate":
        job = [f"model={finished_run / 'out' / 'model.h5'}", "generate.paths=280000", "generate.times=[0.3]"]
    job.append("device=cpu")
    sweep = bsde(stage, *job, "shards=2", "-m", "shard=0,1", "hydra/launcher=joblib", "store=a", cwd=tmp_path)
    joined = bsde(stage, *job, "shards=2", "store=a", "out=joined", cwd=tmp_path)
    assert sweep.returncode == 0 and len(re.findall("blocks .*: reused", joined.stderr)) == 2, (
        sweep.stderr + joined.stderr
    )
    bsde(stage, *job, "store=b", "out=whole", cwd=tmp_path)
    assert_same_arrays(tmp_path / "joined" / file, tmp_path / "whole" / file)


def test_a_sweep_shares_its_upstream_work_and_survives_a_failed_job(tmp_path):
    swept = ["generate.start=1,9,3", "hydra/launcher=joblib", "hydra.launcher.n_jobs=3"]
    result = bsde("generate", "-m", *SMALL, *swept, "out=sweep", cwd=tmp_path)
    with open(tmp_path / "sweep" / "summary.csv") as file:
        rows = list(csv.DictReader(file))
    assert result.returncode == 1 and [row["status"] for row in rows] == ["0", "1", "0"], result.stderr
    assert "outside the domain" in rows[1]["message"] and float(rows[0]["survival"]) < float(rows[2]["survival"])
    assert result.stderr.count("simulate: built") == result.stderr.count("train-gen: built") == 1
    assert (tmp_path / "sweep" / "summary.png").exists() and (tmp_path / "sweep" / "2" / "samples.h5").exists()


def test_import_does_not_wait_for_pytorch_or_pandas(tmp_path):
    polygon = {"vertices": [[0, 0], ["sqrt(4)", 0], [0, 2]], "walls": "absorb"}
    case = {"state": ["x", "y"], "dt_obs": 1, "domain": {"polygon": polygon}}
    (tmp_path / "case").mkdir()
    (tmp_path / "case" / "own.yaml").write_text(json.dumps({**case, "data": {"file": "a.csv", "exit": "outside"}}))
    (tmp_path / "a.csv").write_text("particle,frame,x,y\n0,0,0.5,0.5\n0,1,0.6,0.6\n0,2,1.5,1.5\n")
    result = bsde("import", "-cd", ".", "case=own", cwd=tmp_path, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "1 stay pairs, 1 exits" in result.stdout, result.stderr
    assert {"numpy", "torch", "pandas"} & set(result.stderr.split()) == {"numpy"}


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    names = {}
    for language, text in blocks:
        if file := re.match(r"# (mine/\S+)", text):
            (tmp_path / file[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        else:
            for line in text.splitlines():
                result = bsde(*shlex.split(line)[1:], cwd=tmp_path)
                assert result.returncode == 0, line + result.stderr
    assert (tmp_path / "first" / "report.html").exists() and 0 < names["paths"].survival()[-1] < 1
