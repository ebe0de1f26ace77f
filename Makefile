# Each target sets up what it needs in .venv, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
# The tests mostly wait for other processes, so more workers than cores pay off.
WORKERS ?= 4
GEMINI := @google/gemini-cli@0.72.0
OPENAPI := @octokit/openapi@24.0.0
POETRY := poetry==2.5.4
PNPM := pnpm@12.31.0
AXE := axe-core@4.14.1

.PHONY: demo acp-agents axe github-openapi toolchains test test-quick test-install test-latest lint soak bench bench-budget screenshot commands

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

demo: .venv/.run
	@$(BIN)/abg demo

# The real Gemini CLI, for tests/acp. It needs Node.js 20; without it those tests are skipped.
acp-agents: | $(BIN)/python
	npm install --prefix .venv/acp --ignore-scripts --no-audit --no-fund --no-package-lock --silent $(GEMINI)

# The accessibility checker, for tests/web. Without it those tests are skipped.
axe: | $(BIN)/python
	npm install --prefix .venv/axe --ignore-scripts --no-audit --no-fund --no-package-lock --silent $(AXE)

# For the recipes in tests/sandbox. Without them those tests are skipped.
toolchains: | $(BIN)/python
	$(BIN)/python -m venv .venv/poetry && .venv/poetry/bin/pip install --quiet $(POETRY)
	npm install --prefix .venv/pnpm --no-audit --no-fund --no-package-lock --silent $(PNPM)

# GitHub's description of its API, for the stand-in in tests/forge. We need 13 MB of the package's 400.
github-openapi: | $(BIN)/python
	mkdir -p .venv/openapi && cd .venv/openapi && packed=$$(npm pack --silent $(OPENAPI)) && \
	  tar -xzf $$packed --strip-components 2 package/generated/api.github.com.json && rm $$packed

test: .venv/.test
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal

# It starts no daemon and no agent, so it only computes, and one worker for each core is enough.
test-quick: .venv/.test
	$(BIN)/pytest -q -n auto --dist worksteal -m quick

# Installs a wheel and a git URL elsewhere, so it needs the package index.
test-install: .venv/.test
	ABG_TEST_NETWORK=1 $(BIN)/pytest -q -m network

test-latest: .venv/.test
	$(BIN)/python -m tests.latest $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.test
	ABG_TEST_SOAK=1 $(BIN)/pytest -q -m soak
	$(BIN)/python -m tests.simulation --seeds 1000
	$(BIN)/python -m tests.simulation --fleet --seeds 1000
	$(BIN)/python -m tests.crashes --faults 500
	$(BIN)/python -m tests.crashes.nights --faults 200

bench: .venv/.test
	$(BIN)/python -m benchmarks.speed

bench-budget: .venv/.run
	$(BIN)/python -m benchmarks.budget

screenshot: .venv/.test
	$(BIN)/python -m tests.screenshot

commands: .venv/.test
	$(BIN)/python -m tests.commands_page
