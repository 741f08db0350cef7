PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
MYPY := MYPYPATH=collections:src $(BIN)/mypy

.PHONY: venv demo demo-down test pytest lint unit bench docs

venv: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: venv
	@$(BIN)/python -m tools.demo

demo-down: venv
	@$(BIN)/python -m tools.demo down

test: venv
	@$(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync=target lint pytest

# The scenarios often wait, so there are more workers than cores.
pytest: venv
	$(BIN)/pytest -n 3 --dist worksteal tests

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(MYPY) -p ansible_collections.edgefleet.jetson.plugins -p edgefleet -p tests.virtual_fleet -p tools -p benchmarks
	ANSIBLE_COLLECTIONS_PATH=$(CURDIR)/collections $(BIN)/ansible-lint --offline </dev/null

unit: venv
	$(BIN)/pytest -q -n auto tests/unit

bench: venv
	$(BIN)/python -m benchmarks $(ROWS)

docs: venv
	$(BIN)/python -m tools.options_page
