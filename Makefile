PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
MYPY := MYPYPATH=collections:src $(BIN)/mypy

.PHONY: venv demo demo-down test pytest lint unit bench zoo docs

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

# The exporters need PyTorch, so they get an environment of their own.
.cache/zoo/installed: tools/zoo/requirements.txt
	$(PYTHON) -m venv .cache/zoo/venv
	.cache/zoo/venv/bin/pip install --quiet --requirement $<
	touch $@

zoo: venv .cache/zoo/installed
	.cache/zoo/venv/bin/python tools/zoo/export.py .cache/zoo/models
	$(BIN)/python -m tools.zoo .cache/zoo $(MODELS)

docs: venv
	$(BIN)/python -m tools.options_page
