PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEWEST_PYTHON ?= python3.14
NEWEST_VENV ?= .venv-newest

.PHONY: demo test test-quick test-newest lint docs site check-installs

demo: $(VENV)/.has-core
	$(BIN)/findling demo

# PyTorch would spin while it waits, and take the cores from the other worker.
test test-quick: export OMP_WAIT_POLICY ?= PASSIVE

test: lint site
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests that are not marked `slow`. With empty caches and no hub, one that downloads fails.
test-quick: $(VENV)/.has-test
	cache=$$(mktemp -d) && trap 'rm -r "$$cache"' EXIT && \
		FINDLING_DATA= HF_HUB_OFFLINE=1 HF_HOME="$$cache" XDG_CACHE_HOME="$$cache" \
		$(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadfile

# The core alone, on the newest Python and libraries. Tests of the extras and on real data skip.
test-newest: $(NEWEST_VENV)/pyvenv.cfg
	$(NEWEST_VENV)/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test-core]'
	FINDLING_DATA= PYTHONWARNINGS=error::DeprecationWarning \
		$(NEWEST_VENV)/bin/pytest --core-only --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-test
	$(BIN)/python tools/write_command_reference.py

# The manual as web pages, in site/. Any warning, broken link or missing anchor fails the build.
# Its search box needs a web server, such as `mkdocs serve`.
site: $(VENV)/.has-test
	PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build --strict

# The short form. `tools/check_installs.py --help` tells what INSTALLS can add.
check-installs:
	$(PYTHON) tools/check_installs.py $(INSTALLS)

$(NEWEST_VENV)/pyvenv.cfg:
	$(NEWEST_PYTHON) -m venv $(NEWEST_VENV)

$(VENV)/.has-test: EXTRAS := [test]
$(VENV)/.has-%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.$(EXTRAS)'
	touch $@
