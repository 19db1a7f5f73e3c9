PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint benchmarks

demo: .venv/installed
	$(BIN)/adcore demo

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p adcore
	$(BIN)/lint-imports --no-logo

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
