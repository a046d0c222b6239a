"""report.html: one self-contained page, with the verdict first."""

import base64
from collections.abc import Mapping

import jinja2

from bounded_sde.core.statistics import SIGMAS
from bounded_sde.evaluation.checks import describe, severity
from bounded_sde.evaluation.diagnostics import Evaluation
from bounded_sde.sampling.surrogate import Surrogate

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bounded_sde.evaluation"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters["g"] = lambda value, digits=3: f"{value:.{digits}g}"


def render_report(evaluation: Evaluation, model: Surrogate, figures: Mapping[str, bytes]) -> str:
    return TEMPLATES.get_template("report.html").render(
        metrics=evaluation.metrics,
        failed=sorted((row for row in evaluation.metrics["checks"] if not row["passed"]), key=severity, reverse=True),
        worst=evaluation.worst_checks(),
        images={name: base64.b64encode(image).decode() for name, image in figures.items()},
        model=model,
        describe=describe,
        sigmas=SIGMAS,
    )
