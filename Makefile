PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# The tests start Python some thousand times.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
MYPY := MYPYPATH=collections:src $(BIN)/mypy

# ansible-core 2.20 and later need Python 3.12 or later.
NEW_PYTHON ?= $(shell for each in python3.14 python3.13 \
	$$(root=$$(pyenv root 2>/dev/null) && ls -rd "$$root"/versions/3.1[2-9]*/bin/python 2>/dev/null) \
	python3.12 .cache/python/bin/python; do $$each -c '' 2>/dev/null && echo $$each && break; done)

.PHONY: venv ansibles demo demo-down test pytest lint unit chaos bench zoo docs

venv: .venv/installed

.venv/installed: pyproject.toml galaxy.yml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

ansibles: .cache/ansible-oldest/installed $(if $(NEW_PYTHON),.cache/ansible-newest/installed)

.cache/ansible-oldest/installed: requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $< 'ansible-core==2.18.*'
	touch $@

.cache/ansible-newest/installed: requirements.txt
	$(NEW_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $< ansible-core antsibull-docs galaxy-importer
	touch $@

demo: venv
	@$(BIN)/python -m tools.demo

demo-down: venv
	@$(BIN)/python -m tools.demo down

test: venv
	@$(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync=target lint pytest

# The scenarios often wait, so there are more workers than cores.
pytest: venv ansibles
	$(BIN)/pytest -n 3 --dist worksteal tests

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(MYPY) -p ansible_collections.edgefleet.jetson.plugins -p edgefleet -p tests.virtual_fleet -p tools -p benchmarks
	ANSIBLE_COLLECTIONS_PATH=$(CURDIR)/collections $(BIN)/ansible-lint --offline </dev/null
	$(BIN)/mkdocs build --site-dir .cache/site

unit: venv
	$(BIN)/pytest -q -n auto --dist worksteal tests/unit tests/fleet

chaos: venv
	$(BIN)/python -m tests.chaos $(CHAOS)
	$(BIN)/python -m tests.fleet $(FLEET)

bench: venv .cache/zoo/installed
	.cache/zoo/venv/bin/python tools/zoo/export.py .cache/zoo/versions versions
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
	$(BIN)/mkdocs build
