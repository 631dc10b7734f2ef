PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The extra that suits this machine's NVIDIA driver, if it has one.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -Eo '^[0-9]+' | head -n 1)
CUDA := $(if $(DRIVER),[cuda$(shell [ $(DRIVER) -ge 580 ] && echo 13 || echo 12)])

.PHONY: demo test quick lint

demo: $(VENV)/installed
	mkdir -p build
	$(BIN)/gpuhmm simulate -o build/demo.csv --series 12 --length 500 --states 3
	$(BIN)/gpuhmm fit build/demo.csv -o build/demo.nc --force
	$(BIN)/gpuhmm summary build/demo.nc
	$(BIN)/gpuhmm report build/demo.nc -o build/demo.html

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n 2 --dist loadgroup

# What users meet, on the CPU. It leaves out the statistical tests, the kernels and the clusters.
quick: $(VENV)/installed-test
	$(BIN)/pytest -q -n 2 -m "not cuda" $(addprefix tests/test_,$(addsuffix .py,cli data defaults diagnostics hard_inputs outputs released stopping))

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".$(CUDA)"
	touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[test]"
	touch $@
