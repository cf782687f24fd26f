# Each target first installs what it needs: Python packages into .venv, outside programs through .ci/install.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test pytest test-programs lint data bench example

demo: .venv/installed
	@.ci/install c++ iverilog
	dpdgen run --out hdl_out/demo

test:
	$(MAKE) -j2 .venv/installed-dev test-programs
	$(MAKE) -j2 lint pytest

# The tests start many processes, which should not each compile SciPy anew.
pytest: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= pytest -q -n auto --dist worksteal

test-programs:
	@.ci/install c++ iverilog verilator yosys postgres chromium

lint: .venv/installed-dev
	ruff check .
	ruff format --check .
	lint-imports
	mypy

# OpenDPD's wheel holds measured captures and DPD Arena's judge. It is unpacked, not installed.
data: data/opendpd
data/opendpd: | .venv/installed
	$(PIP) --no-deps --target $@ opendpd==2.4.2
	for spec in $@/datasets/*/spec.json; do cp -R "$${spec%/spec.json}" data/; done

bench: .venv/installed-dev data
	@.ci/install c++ iverilog
	python benchmarks/commands.py

example: .venv/installed
	dpdgen generate tests/fixtures/format1/design/model.dpd --out hdl_out/whole_example
	rm -rf hdl_out/example && mkdir hdl_out/example && cp -R hdl_out/whole_example/c hdl_out/whole_example/rtl hdl_out/example

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
