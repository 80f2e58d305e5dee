PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: docs demo test test-programs lint

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.groups
	$(BIN)/python -m compileall -q pytest_aqe
	$(BIN)/python -m pytest -n auto -m "not programs" $(ARGS)

# These need a C++ compiler, genhtml, chromium, semgrep, actionlint and gitlab-ci-local. See .ci/run.
test-programs: $(VENV)/.groups
	$(BIN)/python -m pip install --quiet --group programs
	$(BIN)/python -m pytest -n auto -m programs $(ARGS)

docs: $(VENV)/.groups
	$(BIN)/python docs/reference/generate.py

lint: $(VENV)/.groups
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable . $(PINS)
	touch $@

$(VENV)/.groups: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --group test --group lint $(PINS)
	touch $@
