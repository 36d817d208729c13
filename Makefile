PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
NEXT_LM_EVAL := 0.5.0.dev1
# The tests start Python many times, and each start would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-quick test-next lint bench bench-served bench-queue bench-live

install: $(INSTALLED)

# The editable install copies cli.py and the import hook, so a change to either installs again.
$(INSTALLED): pyproject.toml constraints.txt cli.py harness_plugin/harness/autoload.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	@$(BIN)/python examples/demo.py $(DEMO)

test: install
	$(PYTEST) $(TESTS)

test-quick: install
	$(PYTEST) -m quick

# The tests that depend on lm-eval's release, with its development release in front of the path.
test-next: install
	test -d .venv/$(NEXT_LM_EVAL) || $(BIN)/python -m pip install --quiet --no-deps \
	  --target .venv/$(NEXT_LM_EVAL) lm-eval==$(NEXT_LM_EVAL)
	PYTHONPATH=$(CURDIR)/.venv/$(NEXT_LM_EVAL) $(PYTEST) -m quick tests/harness_plugin/harness

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed $(CASES)

# Needs llama.cpp's server; see docs/measurements.md.
LLAMA_SERVER ?= llama-server
bench-served: install
	$(BIN)/python -m benchmarks.served --llama-server $(LLAMA_SERVER)

# Needs PostgreSQL's server programs.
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
