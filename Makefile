PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# The benchmark and the acceptance tests use outside data, which is not part of the project.
export MASKMILL_TEST_DATA ?= $(abspath ../shared/data)
CORPUS ?= $(MASKMILL_TEST_DATA)/text/english.txt.xz
TASK ?= $(MASKMILL_TEST_DATA)/tasks/banking77/train.csv.gz
PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist worksteal
# Libraries are compiled as they are first imported, which must then be kept.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(PATH):$(abspath .tools/bin)

.PHONY: demo test test-servers test-bounds lint acceptance test-gpu gpu-check gpu-kit bench docs lock install seaweedfs peers

demo: $(READY)
	$(BIN)/maskmill demo

test: $(READY)
	$(BIN)/pytest $(PARALLEL)

test-servers: $(READY)
	$(BIN)/pytest $(PARALLEL) -m 'servers and not acceptance'

# Between them, these tests reach every kernel. The cache starts empty, so that what it then holds proves that.
BOUNDS_TESTS := $(patsubst %,tests/core/test_%.py,adoption damaged_files masking parquet_writer shards) \
	$(patsubst %,tests/pipeline/test_%.py,byte_level cleaning_steps corpus dna packing pairs plain_dna prepare round_trip sentences tokenizing unigram vocab) \
	tests/trainer/test_model.py::test_dropout_has_its_rate_and_scale_is_independent_and_follows_pytorchs_seed
test-bounds: export NUMBA_BOUNDSCHECK := 1
test-bounds: export NUMBA_CACHE_DIR := $(abspath .venv/checked-kernels)
test-bounds: $(READY)
	rm -rf "$$NUMBA_CACHE_DIR"
	$(BIN)/pytest $(BOUNDS_TESTS) -k 'not tensorflow'
	$(BIN)/python -m tests.kernel_coverage

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

acceptance: $(READY) peers
	$(BIN)/pytest $(PARALLEL) -m acceptance

test-gpu: $(READY)
	$(BIN)/pytest -m gpu

# It installs nothing, so that it runs on a machine without a network: in .venv if that is ready, else with .gpu-kit.
gpu-check:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check $(CHECK_FLAGS)

KIT_PYTHON ?= 3.12
KIT_MACHINE ?= x86_64
gpu-kit: $(READY)
	$(BIN)/python -m benchmarks.gpu_check.kit --python $(KIT_PYTHON) --machine $(KIT_MACHINE) --without $(KIT_WITHOUT)

bench: $(READY) peers
	$(BIN)/python -m benchmarks.prepare "$(CORPUS)"
	$(BIN)/python -m benchmarks.start_up "$(CORPUS)"
	$(BIN)/python -m benchmarks.cores "$(CORPUS)"
	$(BIN)/python -m benchmarks.scaling "$(CORPUS)"
	$(BIN)/python -m benchmarks.on_dask "$(CORPUS)"
	$(BIN)/python -m benchmarks.terabyte
	$(BIN)/python -m benchmarks.wordpiece "$(CORPUS)"
	$(BIN)/python -m benchmarks.vocabulary "$(CORPUS)"
	$(BIN)/python -m benchmarks.unigram "$(CORPUS)" $(wildcard $(MASKMILL_TEST_DATA)/text/handbook-*.txt)
	$(BIN)/python -m benchmarks.cleaning "$(CORPUS)"
	$(BIN)/python -m benchmarks.training "$(CORPUS)"
	$(BIN)/python -m benchmarks.loader "$(CORPUS)"
	$(BIN)/python -m benchmarks.quality "$(CORPUS)"
	$(BIN)/python -m benchmarks.modernbert "$(CORPUS)"
	$(BIN)/python -m benchmarks.finetuning "$(TASK)"
	$(BIN)/python -m benchmarks.service

docs: $(READY)
	$(BIN)/python -m maskmill_cli.reference > docs/settings.md

# PyTorch's CUDA libraries are left to its own pins, so that a CPU build does not pull them in.
lock: $(READY)
	echo torch==2.13.0 | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all --group dev --constraints - --output-file requirements.lock pyproject.toml
	grep -vE '^(nvidia-|cuda-|triton)' requirements.lock > requirements.tmp
	mv requirements.tmp requirements.lock

install: $(READY)

# The cleaning tools that we compare with bring spaCy and its pins, so they have an environment of their own.
peers: $(READY)
	test -x .peers/bin/python || $(PYTHON) -m venv .peers
	$(BIN)/uv pip install --quiet --python .peers/bin/python --group peers

seaweedfs:
	command -v weed >/dev/null || micromamba create --quiet --yes --prefix $(abspath .tools) --channel conda-forge seaweedfs

# uv only saves time. pip has the last word, as it knows the user's indexes, and brings PyTorch with what that needs.
$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "maskmill needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock uv
	-grep -v '^torch==' requirements.lock | $(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --requirement -
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
