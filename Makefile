# Every target sets up what it needs in .venv.
PYTHON ?= python$(file < .python-version)
CASE ?= runaway
PRESET ?= default
BIN := .venv/bin
# Modules are byte-compiled on first use, not at install, so Python must be free to keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench accuracy reproduce-paper test-slurm

run: .venv/with-tracks
	$(BIN)/bsde run case=$(CASE) preset=$(PRESET) $(ARGS)

test: .venv/with-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/with-bench
	$(BIN)/python scripts/benchmark.py $(ARGS)

accuracy: .venv/with-tracks
	$(BIN)/python scripts/accuracy.py $(ARGS)

reproduce-paper: .venv/with-tracks
	$(BIN)/python scripts/reproduce_paper.py $(PRESET)

test-slurm: .venv/with-cluster
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/slurm_check.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[$*]'
	touch $@
