PYTHON ?= python3
BIN := .venv/bin
STUBS := .venv/micropython-stubs
FLOORS := build/floors
WINE := $(abspath build/wine)
# The tests that run in Windows' Python under Wine. They need no broker, MicroPython or browser.
WINE_TESTS ?= tests/edge/test_bundle.py tests/trainer/logs/test_reading.py

.PHONY: demo test test-guides test-board test-board-slow test-web test-slow test-floors test-wine bench docs fuzz papers lint lock

demo: .venv/installed
	$(BIN)/motefuse demo

# Many tests wait for other processes, so three workers suit two cores.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 3 --dist worksteal

# The commands of the README and of the guides, as they are printed.
test-guides: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 tests/guides

# The firmware on an emulated RP2040. The first run builds MicroPython for it, with the packages in .ci/run.
test-board: .venv/installed
	$(BIN)/python tests/emulated/build_image.py
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 tests/emulated $(BOARD_FLAGS)

# The long runs on it, such as fifty power cuts.
test-board-slow:
	$(MAKE) test-board BOARD_FLAGS="-m slow"

# The page of `motefuse web` in Chromium. SCREENSHOTS=build/screens also saves a picture of every screen.
test-web: .venv/installed
	OMP_NUM_THREADS=1 SCREENSHOTS=$(SCREENSHOTS) $(BIN)/pytest -q tests/web

# The tests that train on whole logs or inject faults for a long time.
test-slow: .venv/installed
	$(BIN)/pytest -q -m slow

# The tests on the oldest Python, and the oldest version of each dependency, that pyproject.toml allows.
# TESTS=tests/deploy runs a part of them.
test-floors: $(FLOORS)/installed
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(abspath $(FLOORS))/kernels \
		$(FLOORS)/bin/pytest -q -n auto --maxprocesses 4 $(TESTS)

# The commands, and then WINE_TESTS, on Windows' Python. It needs x86-64 Linux with Wine and binutils.
test-wine: $(WINE)/installed
	WINE_FOLDER=$(WINE) $(BIN)/pytest -q tests/systems/test_commands.py
	WINE_FOLDER=$(WINE) tests/systems/wine_python -m pytest -q -p no:cacheprovider $(WINE_TESTS)

# Rewrites the tables of docs/measurements.md, in about half an hour. ONLY=head runs one script.
bench: .venv/installed
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/python benchmarks/update_measurements.py $(ONLY)

# Writes docs/commands.md from the commands' help.
docs: .venv/installed
	$(BIN)/python docs/write_commands.py

# Fuzzes each parser for a minute, and saves the inputs that break one in build/fuzz.
fuzz: .venv/installed
	$(BIN)/pip install -q atheris
	for parser in site log lines bundle members backup backup_records node modem update session head web \
		report uplink packets downlink pieces; do \
		NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/fuzz/kernels \
		$(BIN)/python tests/fuzz.py $$parser build/fuzz -max_total_time=60 || exit 1; \
	done

# Repeats the papers' experiments, as plots and CSV files in build/papers, and redraws the README's pictures.
papers: .venv/installed
	$(BIN)/python benchmarks/paper_experiments.py build/papers
	$(BIN)/python benchmarks/pictures/readme_picture.py docs/day.svg
	$(BIN)/python benchmarks/pictures/phone_screens.py docs/phone.png

lint: .venv/installed $(STUBS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --config-file firmware/mypy.ini
	$(BIN)/lint-imports --no-cache

lock: .venv/installed
	$(BIN)/uv pip compile -q pyproject.toml --extra workstation --group dev --universal \
		--python-version 3.11 --no-header --no-annotate -o requirements.lock
	echo micropython-esp32-stubs | $(BIN)/uv pip compile -q - --no-header --no-annotate -o firmware/stubs.lock
	for system in x86_64-pc-windows-msvc aarch64-apple-darwin; do \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip install -q --dry-run -p .venv --python-platform $$system \
		--only-binary :all: --no-binary esptool,chirpstack-api --target build/unused -r requirements.lock || exit 1; \
	done

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "motefuse needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.lock uv
	$(BIN)/uv pip install -q -p .venv --compile-bytecode -r requirements.lock -e .
	touch $@

$(STUBS): .venv/installed firmware/stubs.lock
	$(BIN)/uv pip install -q -p .venv --target $@ -r firmware/stubs.lock
	touch $@

# The linker makes the libraries that Wine 8 lacks from the .def files, which say why each is needed.
$(WINE)/installed: requirements.lock | .venv/installed
	@command -v wine >/dev/null || { echo "Install Wine first, as in: sudo apt install wine wine64"; exit 1; }
	$(BIN)/python tests/systems/install_windows_python.py $(WINE)/python
	$(BIN)/uv pip install -q -p .venv --python-platform windows --python-version 3.11 \
		--compile-bytecode --target $(WINE)/packages -r requirements.lock
	for name in bcryptprimitives cfgmgr32; do \
		ld -m i386pep --shared -e 0 -o $(WINE)/python/$$name.dll tests/systems/$$name.def || exit 1; \
	done
	WINEPREFIX=$(WINE)/prefix WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= winecfg -v win10
	touch $@

# The test tools declare no floors, so they are resolved in a second step, around the pinned floors.
$(FLOORS)/installed: pyproject.toml | .venv/installed
	$(BIN)/uv venv -q --clear --python 3.11 $(FLOORS)
	$(BIN)/uv pip compile -q -p $(FLOORS) pyproject.toml --extra workstation --resolution lowest-direct \
		-o $(FLOORS)/requirements.txt
	$(BIN)/uv pip install -q -p $(FLOORS) --compile-bytecode -r $(FLOORS)/requirements.txt --group dev -e .
	touch $@
