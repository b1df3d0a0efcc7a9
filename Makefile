PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
FOLDER ?= .

.PHONY: app demo test lint bench fuzz

demo: $(VENV)/.base
	$(BIN)/cytorule demo --out demo

app: $(VENV)/.base
	$(BIN)/cytorule app "$(FOLDER)"

test: $(VENV)/.test
	$(BIN)/pytest -n 2

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Without bytecode, which some installers leave out, every process would spend seconds on its imports.
bench: $(VENV)/.bench
	-$(BIN)/python -m compileall -qq -j 0 src $(VENV)/lib
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py $(AREAS)

fuzz: $(VENV)/.test
	for parser in fcs gates model; do $(BIN)/python fuzz/$$parser.py || exit 1; done

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
