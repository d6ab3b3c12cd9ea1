PYTHON ?= python3
BIN := .venv/bin

# The tests start many processes, and each would otherwise compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE
# Nothing here multiplies large matrices, and idle threads would spin on the cores that the tests share.
export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test test-quick lint kernels other-kernels reference tensors

demo: .venv/installed
	$(BIN)/localopt run

# Tests of clusters spend much of their time waiting, so three processes keep two cores busy.
test: kernels other-kernels
	$(BIN)/pytest -n 3 --dist worksteal

test-quick: kernels
	$(BIN)/pytest -n 2 --dist worksteal -m "not processes and not queues and not real_data"

kernels: .venv/installed-test
	$(BIN)/python -m compileall -q localopt
	rm -rf .venv/kernels-run
	$(BIN)/localopt run tests/kernels.toml --out .venv/kernels-run --no-report

other-kernels: .venv/installed-test
	$(BIN)/python -m tests.kernels

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: .venv/installed
	$(BIN)/python docs/make_reference.py > docs/reference.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch $@ .venv/installed

# PyTorch may be a download of several GB, so the few tests that need it skip unless this has been made.
tensors: .venv/installed-test
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[tensors]'
