# Needs Python 3.11 or later and a C++ compiler. `make help` lists the targets.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# A virtual environment holds absolute paths, so a checkout that has moved makes its own anew.
STAMP := .venv/.podlink-$(firstword $(shell pwd -P | cksum))

.PHONY: help setup dev demo test lint bench docs
.NOTPARALLEL:

help: ## list the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

setup: $(STAMP)-base ## create .venv, and install podlink, Verilator and Yosys
	@$(BIN)/podlink tools install

dev: setup $(STAMP)-dev ## setup, and the checkers and test libraries too

demo: setup ## run a pod of four XPUs
	@$(BIN)/podlink demo

lint: dev ## check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

test: lint ## lint, then run the tests; ARGS go to pytest
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow" $(ARGS)

bench: dev ## measure the documented figures; ARGS name benchmarks
	$(PIP) --editable '.[litex]'
	$(BIN)/python -m benchmarks $(ARGS)

docs: setup ## refresh the generated tables in docs/
	$(BIN)/python -m docs.tables

$(STAMP)-venv:
	@test -n "$(PYTHON)" || { echo "podlink needs Python 3.11 or later; set PYTHON" >&2; exit 1; }
	$(PYTHON) -m venv $(if $(wildcard .venv/.podlink-*),--clear) .venv
	@touch $@

$(STAMP)-base: $(STAMP)-venv pyproject.toml
	$(PIP) --editable .
	@touch $@

$(STAMP)-dev: $(STAMP)-base
	$(PIP) --editable '.[dev]'
	@touch $@
