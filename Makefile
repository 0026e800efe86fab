PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test bench sweep lint api format models clean

demo: $(READY)
	$(BIN)/kubekin demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

sweep: $(READY)
	$(BIN)/pytest -q -m sweep -n 2 $(ARGS)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: $(READY)
	$(BIN)/python scripts/check_api.py

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

models: $(READY)
	$(BIN)/python -m kubekin._cli.shipped_models

clean:
	rm -rf $(VENV)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
