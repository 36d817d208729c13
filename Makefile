PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint bench bench-served bench-queue bench-live

install: $(INSTALLED)

# The editable install copies cli.py and the import hook, so a change to either installs again.
$(INSTALLED): pyproject.toml constraints.txt cli.py harness_plugin/harness/autoload.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	@$(BIN)/python examples/demo.py $(DEMO)

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed $(CASES)

# Needs llama.cpp's server; see docs/served-models.md.
LLAMA_SERVER ?= llama-server
bench-served: install
	$(BIN)/python -m benchmarks.served --llama-server $(LLAMA_SERVER)

# Needs PostgreSQL's server programs; see docs/queue.md.
bench-queue: install
	for database in sqlite postgresql; do \
	  for name in queue_speed queue_long_jobs queue_scaling queue_crowd; do \
	    $(BIN)/python -m benchmarks.$$name $$database || exit; \
	  done; \
	done
	$(BIN)/python -m benchmarks.queue_crowd postgresql --servers 2

bench-live: install
	$(BIN)/python -m benchmarks.live_kills sqlite
	$(BIN)/python -m benchmarks.live_kills postgresql
	$(BIN)/python -m benchmarks.live_speed sqlite
