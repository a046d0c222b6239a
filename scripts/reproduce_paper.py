"""Figures 1 to 10 and Tables 1 and 2 of the paper. Usage: reproduce_paper.py [default|quick|paper] [OUT]"""

import json
import sys
from pathlib import Path

import jinja2
from paper import brownian, cellular, runaway
from paper.studio import Studio

from bounded_sde.evaluation.report import TEMPLATES
from bounded_sde.evaluation.style import styled
from bounded_sde.files.hdf5 import to_json

ITEMS = [*brownian.ITEMS, *cellular.ITEMS, *runaway.ITEMS]


def main(preset: str = "default", out: str = "outputs/paper") -> None:
    studio, sections = Studio(preset, Path(out)), []
    with studio.results.claimed([]), styled():
        for item in ITEMS:
            # The store keeps the models; this keeps each finished item, so an interrupted run resumes.
            name = f".{item.__name__}.json"
            record = studio.results.folder / name
            section = json.loads(record.read_text()) if record.exists() else {}
            if section.get("stamp") != studio.stamp or not all((record.parent / f).exists() for f in section["files"]):
                print(f"making {item.__name__}", flush=True)
                section = {**vars(item(studio)), "stamp": studio.stamp}
                studio.results.write(name, to_json(section))
            sections.append(section)
        loaders = [jinja2.FileSystemLoader(Path(__file__).parent / "paper"), TEMPLATES.loader]
        page = TEMPLATES.overlay(loader=jinja2.ChoiceLoader(loaders)).get_template("index.html")
        studio.results.write("index.html", page.render(sections=sections, preset=preset))
    print(studio.results.folder / "index.html")


if __name__ == "__main__":
    main(*sys.argv[1:])
