PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Two files at a time. Idle threads sleep, since spinning would slow the other file's tests.
PYTEST = OMP_WAIT_POLICY=PASSIVE .venv/bin/pytest --numprocesses 2 --dist loadfile

.PHONY: setup run test test-slow bench

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --requirement requirements.txt
	.venv/bin/pip install --quiet --no-deps --editable .
	if [ -e .git ]; then .venv/bin/dvc config --local core.no_scm false; fi
	touch $@

run: setup
	.venv/bin/dvc repro

test: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

bench: setup
	.venv/bin/pip install --quiet --no-deps --requirement benchmarks/requirements.txt
	.venv/bin/python -m benchmarks.training
	.venv/bin/python -m benchmarks.inference
