import os
import random
import resource
import shutil
import signal
import subprocess
import time

import h5py
import pytest
from helpers import COMMAND, SMALL, TINY, assert_same_arrays, bsde

import bounded_sde as bs
from bounded_sde.cli.training import Training
from bounded_sde.config import compose, read_case_file
from bounded_sde.files.results import Results
from bounded_sde.files.store import Store

RUN = ["run", *SMALL, "out=out", "store=store"]
RESULTS = ["trajectories.h5", "labels.h5", "exit.h5", "generator.h5", "model.h5", "samples.h5"]


def start(*arguments, cwd):
    def hear_ctrl_c():  # a shell's background jobs inherit a deafness to it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *arguments], cwd=cwd, text=True, preexec_fn=hear_ctrl_c, **pipes)


def assert_one_line(result, message):
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr, result.stderr
    assert sum(line.startswith("bsde:") for line in result.stderr.splitlines()) == 1


def test_twenty_kills_lose_nothing(finished_run, tmp_path):
    stream, stored = random.Random(0), {}
    for _ in range(20):
        with start(*RUN, "simulate.check_dt=false", cwd=tmp_path) as process:
            # Start-up takes longer than any stage here, so the clock starts with the stages.
            lock = tmp_path / "out" / ".bsde-lock"
            lock.unlink(missing_ok=True)
            while not lock.exists() and process.poll() is None:
                time.sleep(0.005)
            time.sleep(stream.uniform(0, 0.9))
            process.kill()
        for file in (tmp_path / "store").glob("*.h5"):
            assert h5py.is_hdf5(file) and stored.setdefault(file, file.stat().st_mtime_ns) == file.stat().st_mtime_ns
    result = bsde(*RUN, cwd=tmp_path)
    assert result.returncode == 0 and "simulate: reused" in result.stderr, result.stderr
    for name in RESULTS:
        assert_same_arrays(tmp_path / "out" / name, finished_run / "out" / name)


def test_ctrl_c_leaves_cleanly_and_the_stage_resumes(tmp_path):
    arguments = ["train-gen", *SMALL, "generator.steps=300"]
    with start(*arguments, cwd=tmp_path) as process:
        next(line for line in process.stderr if line.startswith("train-gen lag 1"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and "Traceback" not in process.stderr.read()
    assert not list(tmp_path.rglob("*.partial"))
    assert "train-gen lag 1: reused" in bsde(*arguments, cwd=tmp_path).stderr


def test_the_exit_network_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    def train(store):
        settings = {**TINY, "exit.steps": 60, "exit.batch": 128, "learn.lags": [1, 5]}
        training = Training(compose(read_case_file("brownian"), "quick", settings), Store(tmp_path / store))
        return training.store.get(training.exit)

    def counted(planned, **options):
        for step in planned:
            steps.append(step)
            if len(steps) == 45:
                raise KeyboardInterrupt
            yield step

    monkeypatch.setattr("bounded_sde.learning.checkpoint.SECONDS_BETWEEN", 0)
    monkeypatch.setattr("bounded_sde.learning.fitting.POOL", 128 * 21)
    undisturbed, steps = train("one"), []
    monkeypatch.setattr("bounded_sde.learning.fitting.tqdm", counted)
    with pytest.raises(KeyboardInterrupt):
        train("other")
    assert_same_arrays(train("other"), undisturbed)
    assert len(steps) == 45 + 60 - 42 and len(list((tmp_path / "other").glob("train-exit*"))) == 1


def test_a_disk_that_fills_up_gets_one_line(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    assert_one_line(bsde("simulate", *SMALL, cwd=tmp_path, preexec_fn=limit), "File too large")
    assert not list(tmp_path.rglob("*.h5*"))


def test_a_folder_that_cannot_be_written_gets_one_line(tmp_path):
    (tmp_path / "locked").mkdir(mode=0o555)
    # Root ignores permissions, until it gives up the capability to.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = subprocess.run(
        [*prefix, *COMMAND, "simulate", *SMALL, "out=locked"], cwd=tmp_path, capture_output=True, text=True
    )
    assert_one_line(result, "Permission denied")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("truncated", "truncated"),
        ("foreign", "not one that bsde wrote"),
        ("newer", "upgrade"),
        ("link", "outside the file"),
    ],
)
def test_a_bad_model_file_is_named(fault, message, finished_run, tmp_path):
    path = shutil.copy(finished_run / "out" / "model.h5", tmp_path / "model.h5")
    with h5py.File(path, "w" if fault == "foreign" else "r+") as file:
        if fault == "newer":
            file.attrs["format_version"] = 99
        elif fault == "link":
            file["extra"] = h5py.ExternalLink("other.h5", "/")
    if fault == "truncated":
        os.truncate(path, 5000)
    with pytest.raises(bs.BsdeError, match=message):
        bs.load_model(path)
    if fault != "link":
        assert_one_line(bsde("generate", "model=model.h5", cwd=tmp_path), message)


def test_two_commands_at_once_leave_two_results(tmp_path):
    processes = [start("simulate", *SMALL, cwd=tmp_path) for _ in range(2)]
    logs = "".join(process.communicate()[1] for process in processes)
    assert logs.count("simulate: built") == 1
    assert_same_arrays(*(tmp_path / "outputs").glob("brownian-*/trajectories.h5"))


def test_out_never_replaces_a_strangers_file(tmp_path):
    results = Results(tmp_path)
    results.write("report.html", "ours")
    results.write("report.html", "ours again")
    (tmp_path / "report.html").write_text("edited")
    with pytest.raises(bs.BsdeError, match="not as bsde wrote it"):
        results.write("report.html", "ours")
    assert_one_line(bsde("run", *SMALL, "out=.", cwd=tmp_path), "report.html")
    assert (tmp_path / "report.html").read_text() == "edited" and not (tmp_path / "outputs").exists()


def test_pruning_spares_results_and_strangers(finished_run, tmp_path):
    shutil.copytree(finished_run, tmp_path, dirs_exist_ok=True)
    (tmp_path / "store" / "notes.h5").write_text("mine")
    assert "train-exit" in bsde("store", "list", "store=store", cwd=tmp_path).stdout
    assert "removed 0 files" in bsde("store", "prune", "store=store", "older_than=1", cwd=tmp_path).stdout
    bsde("store", "prune", "store=store", cwd=tmp_path)
    assert [path.name for path in (tmp_path / "store").glob("*.h5")] == ["notes.h5"]
    assert len(bs.load_model(tmp_path / "out" / "model.h5").sample([[3.0]], [1])) == 1
