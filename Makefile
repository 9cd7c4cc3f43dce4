PYTHON ?= python3
STUDY ?= default
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# pip would compile on one core. A few packages hold files that are not meant to compile.
COMPILE := $(BIN)/python -m compileall -qq -j 0 .venv/lib > /dev/null 2>&1 || true

.PHONY: run test ui browser lock

run: .venv/.lab
	@$(BIN)/synclab run "$(STUDY)"

test: .venv/.dev browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The same as `mlflow ui`, with telemetry and online look-ups off.
ui: .venv/.lab
	MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
		$(BIN)/mlflow ui --workers 1

browser: .venv/.dev
	@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } > /dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium > /dev/null; } \
		|| $(BIN)/playwright install chromium \
		|| echo "Chromium could not be installed, so the tests of pages cannot run."

# Records the versions in .venv. Leaves out what depends on the platform, such as CUDA's libraries.
lock: .venv/.dev
	{ echo "# The tested versions, written by 'make lock'."; \
	  $(BIN)/python -m pip list --format freeze --exclude synclab --exclude pip \
	  | sed 's/+.*//' | grep -viE '^(nvidia|cuda|triton)'; } > .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "synclab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.lab: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; this takes a few minutes, once."
	$(PIP) --editable '.[lab]'
	@$(COMPILE)
	@touch $@

.venv/.dev: .venv/.lab
	$(PIP) --editable '.[lab,dev]'
	@$(COMPILE)
	@touch $@
