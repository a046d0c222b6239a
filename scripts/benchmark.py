"""Every speed figure in docs/benchmarks.md. Usage: benchmark.py [SECTION ...]"""

import importlib
import json
import sys
from pathlib import Path

SECTIONS = ("simulator", "labels", "surrogate", "tradeoff", "scaling")
OUT = Path("outputs/bench")

if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    for section in sys.argv[1:] or SECTIONS:
        if section not in SECTIONS:
            sys.exit(f"unknown section {section!r}; choose from {', '.join(SECTIONS)}")
        rows = []
        for row in importlib.import_module(f"bench.{section}").measure(OUT):
            rows.append(row)
            print(
                section, *(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items()), flush=True
            )
        (OUT / f"{section}.json").write_text(json.dumps(rows, indent=1))
