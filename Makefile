PYTHON ?= python3
STACK ?= dev
BIN := .venv/bin

.PHONY: help setup demo up check test test-all docs tools lab-host
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 10

setup: tools .venv/.dev ## Make .venv and install the tools

demo: lab-host setup ## Build the dev stack in the lab, and show its nodes
	tests/lab/run Pulumi.dev.yaml sh -ec 'pulumi up --yes; \
	  pulumi stack output kubeconfig --show-secrets > dev.kubeconfig; kubectl --kubeconfig dev.kubeconfig get nodes'

up: tools ## Run `pulumi up` for real: make up STACK=dev
	@$(BIN)/python scripts/up.py "$(STACK)"

check: setup ## Lint, types, import rules and unit tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy __main__.py scripts
	PYTHONPATH=tests $(BIN)/lint-imports
	$(BIN)/pytest tests/unit

test: lab-host check ## `check`, then the lab scenarios
	$(BIN)/pytest tests/scenarios -m "not long" --durations=0

test-all: lab-host check ## `check`, then every scenario on the current Pulumi
	LAB_ENGINE=current $(BIN)/pytest tests/scenarios --durations=0

docs: setup ## Write the config reference and the JSON Schema from the models
	$(BIN)/python scripts/reference.py

lab-host:
	@tests/lab/run --check-host

tools: .venv/.runtime
	@$(BIN)/python scripts/toolchain.py

.venv/.runtime: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Boatyard needs Python 3.11 or later. Name one with PYTHON=.")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.txt py-rattler==0.30.0
	@touch $@

.venv/.dev: requirements-dev.txt .venv/.runtime
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	@mkdir -p .venv/typed && ln -sfn ../../components .venv/typed/boatyard
	@touch $@
