PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/has-core
	$(BIN)/tallybayes train examples/reviews.csv --label label -o demo.model
	$(BIN)/tallybayes evaluate demo.model examples/reviews-test.csv
	$(BIN)/tallybayes predict demo.model --text "Hot and delicious" --text "Cold, and an hour late"

test: $(VENV)/has-dev
	$(BIN)/pytest -q

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# For some only: make bench ONLY="text arrays"
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$*]'
	touch $@ $(VENV)/has-core
