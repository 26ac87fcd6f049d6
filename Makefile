PYTHON ?= python3
ARGS ?= get --objects 10000 --size 64MiB
BIN := .venv/bin
ENGINE := setup.py $(wildcard csrc/*/*.[ch] iobench/engine/*.pyx iobench/engine/*.pxd)

.PHONY: run test lint

run: .venv/installed
	$(BIN)/iobench $(ARGS)

test: lint
	$(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/built-strictly
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv || { echo "error: Python cannot make a virtual environment"; \
		echo "  Debian, Ubuntu: apt install python3-venv"; exit 1; }

.venv/installed: pyproject.toml $(ENGINE) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv/built-strictly: .venv/installed-dev $(ENGINE)
	IOBENCH_WERROR=1 $(BIN)/python setup.py --quiet build_ext --inplace --force
	touch $@ .venv/installed
