PYTHON ?= python3
STUDY ?= default
WORKERS ?= 2
SELECTION := --selection
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
FIND_CHROMIUM := { command -v chromium || command -v chromium-browser || command -v google-chrome; } > /dev/null
# pip compiles nothing here, so Python must keep what it compiles on import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run results results-build results-status test pytest test-all test-versions test-slurm gpu-check slurm-packages lint ui browser system-browser lock

run: .venv/.compiled
	@$(BIN)/synclab run "$(STUDY)"

# Trains the published runs that have no current record, then rebuilds the pages.
# STUDIES="places papers" chooses studies, and MINUTES=30 sets a time limit.
results: .venv/.compiled
	@exec $(BIN)/python -m benchmarks.results train $(STUDIES) $(if $(MINUTES),--minutes $(MINUTES))

results-build: .venv/.compiled
	@$(BIN)/python -m benchmarks.results build $(STUDIES)

results-status: .venv/.compiled
	@$(BIN)/python -m benchmarks.results status $(STUDIES)

# apt works beside pip, and then mypy fills the time in which tests wait. make reports any part that fails.
test:
	@$(MAKE) --no-print-directory --jobs 5 pytest lint $(MEANWHILE)

pytest: browser .venv/.imported
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(SELECTION)

test-all: .venv/.front-ends
	@$(MAKE) --no-print-directory test SELECTION=
	@$(MAKE) --no-print-directory test-slurm

# The newest tested PyTorch, with LLaMA-Factory and the old transformers that it needs: about 7 GB.
# The released weights were recorded with the pinned PyTorch, and a codec magnifies another one's rounding.
test-versions: .venv/versions/.installed
	.venv/versions/bin/pytest --selection tests/wrap tests/integrations tests/test_upstream.py \
		-k 'not released_weights'
	.venv/versions/bin/pytest tests/wrap/test_front_ends.py -k llamafactory

# Against a real SLURM in private namespaces. Where there can be none, the tests skip and say why.
test-slurm: slurm-packages .venv/.imported
	$(BIN)/pytest --numprocesses 2 tests/slurm -k '$(SLURM_TESTS)'

# In the Python that is at hand, if it has what this needs: a GPU machine usually has its own PyTorch.
gpu-check:
	@python=$(PYTHON); $$python -c 'import filelock, psutil, pytest, pytorch_lightning' 2> /dev/null \
		|| { $(MAKE) --no-print-directory .venv/.dev && python=$(BIN)/python; } \
		&& PYTHONPATH="$$PWD/src:$$PWD$${PYTHONPATH:+:$$PYTHONPATH}" $$python benchmarks/gpu_check.py $(OPTIONS)

slurm-packages: | $(BIN)/python
	@[ -d .venv/slurm ] || [ "$$(id -u)" != 0 ] || ! command -v apt-get > /dev/null \
		|| tests/slurm/unpack.sh .venv/slurm \
		|| echo "apt could not fetch SLURM."

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache > .venv/imports.txt || { cat .venv/imports.txt; exit 1; }
	$(BIN)/mypy

# The same as `mlflow ui`, with telemetry and online look-ups off.
ui: .venv/.compiled
	@MLFLOW_DISABLE_TELEMETRY=true $(BIN)/python -m synclab.lab.runs.ui_address
	MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
		$(BIN)/mlflow ui --workers 1 --uvicorn-opts '--log-level warning'

system-browser:
	@$(FIND_CHROMIUM) || [ "$$(id -u)" != 0 ] \
		|| { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium fonts-liberation > /dev/null; } \
		|| echo "apt could not install Chromium."

browser: system-browser .venv/.dev
	@$(FIND_CHROMIUM) \
		|| $(BIN)/playwright install chromium \
		|| echo "Chromium could not be installed, so the tests of pages cannot run."

# Records the versions in .venv. Leaves out what depends on the platform, such as CUDA's libraries.
lock: .venv/.front-ends
	{ echo "# The tested versions, written by 'make lock'."; \
	  $(BIN)/python -m pip list --format freeze --exclude synclab --exclude pip \
	  | sed 's/+.*//' | grep -viE '^(nvidia|cuda)'; } > .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

# The pip that comes with Python 3.11 takes three times as long to choose the packages.
$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "synclab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv && $(PIP) 'pip>=26' || { rm -rf .venv; exit 1; }

.venv/.lab: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; this takes a few minutes, once."
	$(PIP) --editable '.[lab]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[lab,slurm,sweeps,hf,dev]'
	@touch $@ .venv/.lab

.venv/.front-ends: .venv/.dev
	$(PIP) --editable '.[front-ends]'
	@touch $@

.venv/versions/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv .venv/versions
	$(BIN)/python -m pip --python .venv/versions/bin/python install --quiet --no-compile \
		--editable '.[lab,examples]' 'torch==2.16.*' 'llamafactory==0.9.5' 'numpy>=2' hypothesis pytest
	@touch $@

# pip would compile on one core. A few packages hold files that are not meant to compile.
.venv/.compiled: .venv/.lab
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib > /dev/null 2>&1 || true
	@touch $@

# The tests import a fraction of what is installed. This compiles it before two workers would both do so.
.venv/.imported: .venv/.dev
	$(BIN)/python -c 'import synclab.lab.preload, snakemake.cli, lightning.pytorch, synclab.hf, peft, hypothesis, playwright.sync_api'
	@touch $@
