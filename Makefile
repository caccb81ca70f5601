PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Under PYTHONDONTWRITEBYTECODE each worker, and each process that a test starts, would compile its modules again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist loadfile --no-loadscope-reorder
# The product alone, and the product with the development tools.
PRODUCT := .venv/.product
INSTALLED := .venv/.installed

.PHONY: demo test test-quick lint kafka chaos accuracy mutation bench schemas manifests constraints

demo: $(PRODUCT)
	@$(BIN)/inferwatch demo

test: $(INSTALLED)
	$(PYTEST) --numprocesses 3 --durations 10 $(ARGS)

# Without the tests that ask for an outside program, or are marked slow.
test-quick: $(INSTALLED)
	$(PYTEST) --numprocesses 3 --quick -rfE $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

accuracy: $(INSTALLED)
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

mutation: $(INSTALLED)
	$(PIP_INSTALL) --editable '.[mutation]'
	$(BIN)/python -m benchmarks.mutation $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed $(ARGS)

schemas: $(INSTALLED)
	$(BIN)/python -m tests.schemas

# The Kustomize folders, from the Helm chart. It needs helm.
manifests: $(INSTALLED)
	$(BIN)/python -m tests.chart

# A throwaway broker in the foreground. It needs only Python, Java and Maven.
kafka:
	@exec $(PYTHON) -m tests.broker $(PORT)

constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev,mutation]'
	{ echo '# The versions that development and CI use. Refresh with `make constraints`.'; \
	  $(BIN)/pip freeze --exclude-editable; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# The demo imports a small part of what is installed, so compiling all of it would be most of the wait.
$(PRODUCT): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --no-compile --editable .
	@touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $(PRODUCT) $@
