PYTHON ?= python3
BIN := .venv/bin
SAMPLE := examples/control-panel
# Editors and type checkers cannot follow the package-dir mapping in pyproject.toml, so they read the source through links.
LINKS := .venv/source/edgenmt

KERNEL := setup.py $(wildcard runtime/backends/native/*.[ch])

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/python cli.py export examples/starter-es-en --out models/starter --fp16
	$(BIN)/python cli.py train --init examples/starter-es-en --src $(SAMPLE)/train.es --tgt $(SAMPLE)/train.en \
		--out models/panel-checkpoint --max-steps 200
	$(BIN)/python cli.py export models/panel-checkpoint --out models/panel --fp16
	$(BIN)/python examples/compare.py models/starter models/panel $(SAMPLE)/test.es

test: .venv/dev-installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(LINKS)/.. && MYPYPATH=. ../bin/mypy --config-file ../../pyproject.toml -p edgenmt
	cd $(LINKS)/.. && MYPYPATH=. ../bin/mypy --config-file ../../pyproject.toml ../../benchmarks ../../examples
	$(BIN)/pyright

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(LINKS): | $(BIN)/python
	mkdir -p $@
	ln -s $(foreach part,cli.py export runtime toolkit,../../../$(part)) $@/

.venv/demo-installed: pyproject.toml $(KERNEL) | $(LINKS)
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable ".[cpu,train]"
	touch $@

.venv/dev-installed: pyproject.toml $(KERNEL) | $(LINKS)
	rm -f runtime/backends/native/_kernel.*.so  # if the C does not compile, pip still succeeds
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable ".[dev]"
	touch $@
