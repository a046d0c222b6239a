"""The table and the plot that end a sweep."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from bounded_sde.cli.job import RECORD
from bounded_sde.evaluation.style import rendered, styled, wrapped_panels
from bounded_sde.files.results import Results
from bounded_sde.files.spreadsheets import as_text

Row = dict[str, Any]


def summarise(out: Path, records: Path, jobs: int, swept: list[str]) -> int:
    """Write summary.csv and summary.png. The status is 1 if a job failed, else 3 if a verdict did."""
    rows = [_row(job, records / str(job) / RECORD, swept) for job in range(jobs)]
    columns = list(dict.fromkeys(["job", *swept, "status", *(key for row in rows for key in row)]))
    table = io.StringIO()
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    csv.writer(table).writerows([as_text(cell) for cell in line] for line in lines)
    measures = [c for c in columns[len(swept) + 2 :] if any(isinstance(row.get(c), int | float) for row in rows)]
    results = Results(out)
    with results.claimed([]):
        results.write("summary.csv", table.getvalue())
        if measures:
            with styled():
                results.write("summary.png", _plot(rows, swept or ["job"], measures))
    statuses = [row["status"] for row in rows]
    print(f"{statuses.count(0)} of {jobs} jobs succeeded: {out / 'summary.csv'}")
    return 1 if 1 in statuses else max(statuses)


def _row(job: int, file: Path, swept: list[str]) -> Row:
    if not file.exists():
        return {"job": job, "status": 1, "message": "the job was killed, or never started"}
    record = json.loads(file.read_text())
    values = dict(override.lstrip("+").partition("=")[::2] for override in record.pop("overrides"))
    return {"job": job, **{key: values.get(key, "") for key in swept}, **record.pop("figures", {}), **record}


def _number(text: Any) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _plot(rows: list[Row], swept: list[str], measures: list[str]) -> bytes:
    """Each measure against the first swept key that is not the seed, with a line for each value of the rest."""
    across = min(swept, key=lambda key: key == "seed")
    rows = [row for row in rows if across in row]
    numeric = all(_number(row[across]) is not None for row in rows)
    lines: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: float(row[across]) if numeric else 0):
        lines.setdefault(", ".join(f"{key}={row[key]}" for key in swept if key != across), []).append(row)
    figure, axes = wrapped_panels(len(measures))
    for panel, measure in zip(axes, measures, strict=True):
        for label, line in lines.items():
            places = [float(row[across]) if numeric else row[across].replace("$", r"\$") for row in line]
            panel.plot(places, [row.get(measure, float("nan")) for row in line], "o-" if numeric else "o", label=label)
        panel.set(xlabel=across, ylabel=measure)
    if 1 < len(lines) <= 12:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return rendered(figure)
