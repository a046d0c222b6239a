"""From a case's files to `Tracks`, with an account of every row."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from bounded_sde.core.case import Case
from bounded_sde.core.domains import Domain
from bounded_sde.core.tracks import Tracks
from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks import spacing, walls
from bounded_sde.files.tracks.exits import BEYOND, apply_rule, choose_rule
from bounded_sde.files.tracks.ordering import complete_rows, in_order
from bounded_sde.files.tracks.pairing import STARTS_OUT, Runs, pair
from bounded_sde.files.tracks.pieces import Pieces
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.sources import read_table, source_files
from bounded_sde.files.tracks.table import OWN_FORMAT, STAY, Table

MOST_IRREGULAR = 0.05  # the share of steps that may miss dt_obs before a tolerance must be stated


def import_tracks(case: Case) -> tuple[Tracks, dict[str, Any]]:
    """The case's tracks, and a summary of what was kept and what was set aside."""
    settings, files = Settings(case), source_files(case)
    tables = [complete_rows(read_table(path, settings)) for path in files]
    format = tables[0].format
    for path, table in zip(files, tables, strict=True):
        if (table.format, bool(table.clock)) != (format, bool(tables[0].clock)):
            raise BsdeError(f"{KEY}.file: {files[0].name} and {path.name} differ in format; narrow the glob")
    rule, rule_text = choose_rule(tables, settings)
    rows = sum(len(table) + table.set_aside.total() for table in tables)
    counts: Counter[str] = Counter()
    set_aside = sum((table.set_aside for table in tables), Counter[str]())
    names = [path.name for path, table in zip(files, tables, strict=True) if len(table)]
    if not (tables := [table for table in tables if len(table)]):
        raise BsdeError(f"{KEY}.file: {files[0].name} has no complete row{_listed(set_aside)}")

    shifts, origin = _shifts(tables)
    ends = [float(table.time.max()) for table in tables]
    end_time = max(end + shift for end, shift in zip(ends, shifts, strict=True))
    # Pages that are never written cost no memory.
    state = np.empty((rows, len(case.names)), np.result_type(*{c.dtype for table in tables for c in table.state}))
    parts, steps, filled = [], [], 0
    for name, end, shift in zip(names, ends, shifts, strict=True):
        pieces = Pieces(tables.pop(0))  # so that each file's rows are freed once paired
        sample = in_order(pieces.sample(), settings, name)
        end = end_time - shift if pieces.is_one_track else end  # a lone track says nothing of the record
        steps.append(spacing.usual_step(sample))
        if spacing.is_finer(steps[-1], settings):
            spacing.require_grid(sample, steps[-1], settings)
        for runs, counted, reasons in pieces.map(partial(_pair_piece, name, rule, steps[-1], end, settings)):
            state[filled : filled + len(runs.state)] = runs.state
            filled += len(runs.state)
            parts.append(runs._replace(state=state[:0], start_time=runs.start_time + shift))
            counts, set_aside = counts + counted, set_aside + reasons
    runs = Runs(*map(np.concatenate, zip(*parts, strict=True)))._replace(state=state[:filled])

    tracks, exits = int(runs.opens_track.sum()), int((runs.ending != STAY).sum())
    pairs, irregular = len(runs.state) - len(runs.length), counts["irregular_steps"]
    if 2 * set_aside[BEYOND] > rows or (rule == "outside" and set_aside[STARTS_OUT] > tracks):
        raise BsdeError("case.domain: most of the data lies outside it; check its size, units and case.state")
    if set_aside[STARTS_OUT] > tracks:
        raise BsdeError(f"{KEY}.exit: most tracks exit on their first row; the rule must mark the exit's row")
    if not pairs and (not exits or irregular):
        raise spacing.spacing_error(steps[0], settings, f"no two rows make a pair{_listed(set_aside)}")
    if irregular > MOST_IRREGULAR * (pairs + irregular) and not settings.tolerance_stated:
        problem = f"the spacing is irregular, with {irregular:,} of {pairs + irregular:,} steps off"
        raise spacing.spacing_error(steps[0], settings, problem)
    summary = {
        "format": format,
        "files": len(files),
        "rows": rows,
        "tracks": tracks,
        "stay_pairs": pairs,
        "exits": exits,
        "censored": tracks - exits,
        **{name: counts[name] for name in ("gaps", "irregular_steps", "exits_without_position")},
        "exit_rule": rule_text,
        "tolerance": settings.tolerance,
        "time_origin": origin,
        "set_aside": dict(set_aside),
    }
    return _tracks(runs, case.domain, end_time), summary


def _pair_piece(
    file: str, rule: str, step: float, end: float, settings: Settings, table: Table
) -> tuple[Runs, Counter[str], Counter[str]]:
    table = apply_rule(in_order(table, settings, file), rule, step, end, settings)
    if finer := spacing.is_finer(step, settings):
        table = spacing.thinned(table, step, end, settings)
    return pair(table, finer or (table.format == OWN_FORMAT and rule == "column"), settings)


def _listed(set_aside: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in set_aside.items())
    return f" (set aside: {reasons})" if reasons else ""


def _shifts(tables: list[Table]) -> tuple[list[float], str | None]:
    """What to add to each table's times so that dates count from the earliest, and that date."""
    clocks = [table.clock for table in tables if table.clock]
    if not clocks:
        return [0.0] * len(tables), None
    from bounded_sde.files.tracks.clocks import iso_date  # needs the extra, as reading dates did

    offsets = np.array([clock.epoch - clocks[0].epoch for clock in clocks])
    first = float((offsets + [table.time.min() for table in tables]).min())
    return (offsets - first).tolist(), iso_date(clocks[0]._replace(epoch=clocks[0].epoch + first))


def _tracks(runs: Runs, domain: Domain, end_time: float) -> Tracks:
    walls.wrap(domain, runs.state)
    walls.wrap(domain, runs.exit_state)
    exited = runs.ending != STAY
    wall, places = exited.astype(np.int16) - 1, runs.exit_state[exited]
    if on_walls := walls.lie_on_walls(domain, places):
        wall[exited], runs.exit_state[exited] = walls.onto_walls(domain, places, runs.ending[exited])
    return Tracks(
        state=runs.state,
        length=runs.length,
        track=np.cumsum(runs.opens_track) - 1,
        start_time=runs.start_time,
        params=np.empty((len(wall), 0), runs.state.dtype),
        exit_wall=wall,
        exit_delay=runs.exit_delay,
        exit_state=runs.exit_state,
        walls=domain.walls if on_walls else ("exit",),
        end_time=end_time,
    )
