PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --constraint constraints.txt --python $(BIN)/python
TORCH := torch==2.13.0
EXTRAS := mpi,panda,highway,ogbench,minigrid,dm-control,datasets,ray,onnx,sweep,dev
# The tests render without a display, and run the kernels for ARM under emulation.
DEBIAN := libegl1 libgl1 libgl1-mesa-dri gcc libc6-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
WARNINGS := -std=gnu11 -Wall -Wextra -Werror -fsyntax-only
# The tests start many interpreters, and each would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: train quick test lint mypy pytest install system

train: install
	$(BIN)/python train.py $(ARGS)

quick: lint .venv/kernels
	$(PYTEST) -m "not slow and not learning" $(ARGS)

test: lint .venv/kernels
	$(MAKE) --no-print-directory -j 2 mypy pytest

lint: system .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	for flags in '' '-mavx2 -mfma' '-mavx512f -mavx512dq -mfma'; do \
	  [ "$$(uname -m)" = x86_64 ] || flags=; $(CC) $(WARNINGS) $$flags her/kernels/*.c || exit; done

mypy: .venv/all
	$(BIN)/mypy

pytest: .venv/all .venv/kernels
	$(PYTEST) $(ARGS)

install: .venv/core .venv/kernels

# Without a compiler, training runs on torch and says so.
.venv/kernels: $(wildcard her/kernels/*.[ch]) | .venv/core
	-$(BIN)/python -m her.kernels.build --if-missing && touch $@

# On Linux, the usual build of torch brings gigabytes of CUDA. Without a GPU, take the CPU build.
.venv/core: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	if [ "$$(uname -s)" != Linux ] || nvidia-smi -L >/dev/null 2>&1; then $(PIP) $(TORCH); \
	else $(PIP) $(TORCH)+cpu 2>/dev/null || \
	  $(PIP) $(TORCH)+cpu --extra-index-url https://download.pytorch.org/whl/cpu; fi
	$(PIP) uv
	$(UV) --editable ".[mpi]"
	touch $@

.venv/all: .venv/core
	$(UV) --editable ".[$(EXTRAS)]"
	$(UV) --no-deps lanro-gym==0.2.1 metaworld==3.1.2
	touch $@

system:
	@if command -v dpkg >/dev/null && ! dpkg -s $(DEBIAN) >/dev/null 2>&1; then \
	  if [ "$$(id -u)" = 0 ]; then apt-get update -qq && apt-get install -y -qq $(DEBIAN); \
	  else echo "The tests need more packages. Run: sudo apt-get install $(DEBIAN)"; exit 1; fi; fi
