"""The entry point of `bsde`. It imports nothing heavy, so that help and slips are answered at once."""

import os
import sys
from typing import NoReturn

from bounded_sde.cli import collector
from bounded_sde.errors import suggest

STAGES = ("run", "simulate", "import", "label", "train-exit", "train-gen", "generate", "evaluate")
HELP = """\
bsde: a fast generative surrogate of a stochastic process in a bounded domain

usage: bsde STAGE [KEY=VALUE ...] [--config-dir DIR] [--multirun] [--cfg job]
       bsde store list|prune [store=DIR] [older_than=DAYS]

stages (each builds what it needs and reuses what exists):
  run          the whole chain, ending in a verdict and report.html
  simulate     training paths from the case's equation
  import       training tracks from the case's data
  label        labels from the training-free diffusion model
  train-exit   the network that decides exits
  train-gen    the networks that move particles
  generate     paths from the surrogate
  evaluate     the surrogate against fresh simulation or held-out tracks

common keys (--cfg job prints them all):
  case=        brownian, cellular, runaway, or NAME for DIR/case/NAME.yaml
  preset=      default, quick, paper
  seed=0  device=auto|cpu|cuda  out=DIR  store=DIR  model=model.h5  shards=N  shard=I
  simulate.paths=  generate.paths=  generate.times=[5,30]  generate.start=

examples:
  bsde run case=brownian preset=quick
  bsde generate model=out/model.h5 generate.paths=1000000
  bsde run -m case=runaway seed=0,1,2

exit status: 0 done, 3 done but the model failed its verdict, anything else an error
"""


def main() -> NoReturn:
    stage, *arguments = sys.argv[1:] or ["--help"]
    if {stage, *arguments} & {"-h", "--help"}:
        print(HELP, end="")
        sys.exit(0)
    if stage not in (*STAGES, "store"):
        _fail(f"unknown stage {stage!r}; {suggest(stage, (*STAGES, 'store'))}", 2)
    # Idle OpenMP threads otherwise spin for milliseconds, which slows two commands on one machine tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    try:
        sys.exit(_dispatch(stage, arguments))
    except KeyboardInterrupt:
        _fail("interrupted; finished work is in the store, and the same command resumes from it", 130)
    except Exception as error:
        from bounded_sde.cli.messages import one_line

        if (message := one_line(error)) is None:
            raise
        _fail(message, 1)


def _dispatch(stage: str, arguments: list[str]) -> int:
    if stage == "store":
        from bounded_sde.cli.housekeeping import manage_store

        return manage_store(arguments)
    if stage == "import":
        collector.skip_at_exit()
    with collector.paused():
        from bounded_sde.cli.launch import launch

    return launch(stage, arguments)


def _fail(message: str, status: int) -> NoReturn:
    print(f"bsde: {message}", file=sys.stderr)
    sys.exit(status)
