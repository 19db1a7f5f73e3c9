PYTHON ?= python3
BIN := .venv/bin
LINKS := adcore/flows/. adcore/tasks/. adcore/sql/.

.PHONY: demo install test test-quick lint benchmarks

demo: .venv/installed
	$(BIN)/adcore demo

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

test-quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p adcore
	$(BIN)/lint-imports --no-logo

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip $(LINKS)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip $(LINKS)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/installed

# A zip download may have text files in place of these symlinks.
$(LINKS): adcore/%/.:
	ln -sfn ../$* adcore/$*

$(BIN)/pip:
	$(PYTHON) -m venv .venv
