"""The import stage. It stands apart from the others since it needs no PyTorch, which would take most of its time."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bounded_sde.core.case import Case
from bounded_sde.errors import BsdeError
from bounded_sde.files import tracks_file
from bounded_sde.files.hdf5 import read_attributes, to_json
from bounded_sde.files.results import Results
from bounded_sde.files.store import Artifact, Store, digest_files
from bounded_sde.files.tracks import import_tracks, source_files

SUMMARY = "import.json"
log = logging.getLogger(__name__)


def run_import(config: Mapping[str, Any], results: Results, threads: int | None) -> dict[str, int]:
    case = Case(config["case"])
    if case.data is None:
        raise BsdeError(f"case {case.name!r} has no `data` to import; see docs/tracks.md")
    with results.claimed([SUMMARY]):
        counts = report_import(Store(config["store"]).get(imported(case, threads)), results)
    log.info("results: %s", results.folder)
    return counts


def imported(case: Case, threads: int | None) -> Artifact:
    def build(path: Path, notes: dict[str, Any]) -> None:
        started = time.perf_counter()
        tracks, summary = import_tracks(case, threads)
        tracks_file.write_tracks(path, tracks, {**notes, "summary": summary, "seconds": time.perf_counter() - started})

    files = source_files(case)
    data = {key: value for key, value in case.physics["data"].items() if key not in ("file", "time_context")}
    return Artifact("import", {"case": {**case.physics, "data": data}}, {"files": digest_files(files)}, build)


def report_import(file: Path, results: Results) -> dict[str, int]:
    """Print and store what was kept and set aside. Returns the counts for a sweep's table."""
    summary = read_attributes(file, tracks_file.KIND)["summary"]
    results.write(SUMMARY, to_json(summary, indent=1))
    counts = {key: summary[key] for key in ("tracks", "stay_pairs", "exits", "censored", "gaps")}
    print("kept " + ", ".join(f"{count:,} {key.replace('_', ' ')}" for key, count in counts.items()))
    for reason, count in summary["set_aside"].items():
        print(f"  set aside: {count:,} {reason}")
    return counts
