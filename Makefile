PYTHON ?= python3
BIN := .venv/bin
DATA_OPTION := $(if $(DATA),--data $(DATA))

.PHONY: demo test lint bench clean

demo: .venv/has-demo
	$(BIN)/stream-elm demo

test: .venv/has-test
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# DATA=folder runs on your own streams, in place of those that River bundles.
bench: .venv/has-bench
	$(BIN)/python -m benchmarks.speed $(DATA_OPTION)
	$(BIN)/python -m benchmarks.service $(DATA_OPTION)

clean:
	rm -rf .venv .tools dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
