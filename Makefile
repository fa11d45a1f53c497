# Every target sets up what it needs from python3 and pip. docs/development.md has the details.
PYTHON ?= python3
EXAMPLE ?= digits
IMAGE ?= localhost/releasegate:dev
BIN := .venv/bin
INSTALLED := .venv/installed
BENCHMARKS := $(filter-out _%,$(basename $(notdir $(wildcard benchmarks/*.py))))
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.15 --generate-hashes --no-header --no-annotate
# $(1) is an interpreter, and $(2) the remedy if it is too old.
require_python = $(1) -c 'import platform, sys; sys.version_info >= (3, 15) or sys.exit("error: releasegate requires Python 3.15 or later, but $(1) is " + platform.python_version() + "; $(2)")'
# Without bytecode, each command that a test starts would recompile its libraries.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo image test test-local test-disruptive lint bench soak soak-model fuzz crds lock install

demo: $(INSTALLED)
	@$(BIN)/python -m dev demo $(EXAMPLE)

image: $(INSTALLED)
	@$(BIN)/python -m dev image $(IMAGE)

# Disruptive tests run one at a time and mostly wait, so they share the cores with the tests that need no cluster.
# The other cluster tests are I/O-bound, so they use more workers than cores.
test: $(INSTALLED)
	@rm -f .pytest_cache/v/releasegate/skips
	@$(MAKE) --no-print-directory --jobs=2 --output-sync test-local test-disruptive
	$(BIN)/pytest -q -n 4 -m "cluster and not soak and not disruptive" --append-skips

test-local: $(INSTALLED)
	nice -n 5 $(BIN)/pytest -q -n auto -m "not cluster" --append-skips

test-disruptive: $(INSTALLED)
	$(BIN)/pytest -q -m "disruptive and not soak" --append-skips

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

soak: soak-model
	$(BIN)/pytest -v tests/e2e/test_faults.py

# Each seed is five sequences for each hold strategy. Select others with `make soak-model MODEL_SEEDS=START:STOP SOAK_WORKERS=N`.
soak-model: $(INSTALLED)
	MODEL_SEEDS=$(or $(MODEL_SEEDS),0:500) $(BIN)/pytest -q -n $(or $(SOAK_WORKERS),auto) -m soak tests/integration/model

fuzz: $(INSTALLED)
	$(BIN)/python -m dev.fuzz 120

crds: $(INSTALLED)
	$(BIN)/python -m releasegate.api.crd crds charts/releasegate/files/crds
	$(BIN)/python -m dev.reference

# Keeps the locked versions; `make lock LOCK=--upgrade` upgrades them.
lock:
	$(COMPILE) $(LOCK) pyproject.toml --group dev -o requirements/dev.txt
	$(COMPILE) -c requirements/dev.txt pyproject.toml -o requirements/runtime.txt
	$(COMPILE) -c requirements/dev.txt --group bootstrap -o requirements/bootstrap.txt

install: $(INSTALLED)

$(BIN)/uv:
	@$(call require_python,$(PYTHON),install it and run make with PYTHON=python3.15)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements/bootstrap.txt

$(INSTALLED): pyproject.toml requirements/dev.txt | $(BIN)/uv
	@$(call require_python,$(BIN)/python,delete .venv and run make again)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --require-hashes -r requirements/dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	@touch $@
