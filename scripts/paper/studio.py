"""What every figure of the paper needs: the preset's models, its sample sizes and the output folder."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common import pipeline
from matplotlib.figure import Figure

from bounded_sde import Simulator, Surrogate
from bounded_sde.evaluation.style import rendered
from bounded_sde.files.results import Results
from bounded_sde.files.store import METHOD_VERSION

Table = list[list[Any]]  # a header, then rows


@dataclass
class Section:
    title: str
    text: str
    files: list[str]
    table: Table = field(default_factory=list)


class Studio:
    def __init__(self, preset: str, out: Path):
        self.preset, self.results, self.stamp = preset, Results(out), f"{preset} {METHOD_VERSION}"
        self.chains = {case: pipeline(case, preset) for case in ("brownian", "cellular", "runaway")}

    def pair(self, case: str) -> tuple[Simulator, Surrogate]:
        return self.chains[case].training.simulator, self.chains[case].model

    def paths(self, count: int) -> int:
        """The paper's sample size, or a twentieth of it for a quick look."""
        return count // 20 if self.preset == "quick" else count

    def figure(self, number: int, figure: Figure) -> list[str]:
        names = [f"fig{number:02d}.{kind}" for kind in ("png", "pdf")]
        for name in names:
            self.results.write(name, rendered(figure, name[-3:], mathematics=True))
        return names

    def table(self, number: int, table: Table) -> list[str]:
        text = io.StringIO()
        csv.writer(text).writerows(table)
        self.results.write(f"table{number}.csv", text.getvalue())
        return [f"table{number}.csv"]
