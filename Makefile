PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable


# pip picks newer image libraries on a newer Python, and they behave differently. This is the
# newest one for which all of them have wheels. Without micromamba, set NEWEST_PYTHON to your own.
NEWEST_VERSION := 3.14
NEWEST := .venv/newest
NEWEST_PYTHON ?= $(NEWEST)/python/bin/python

.PHONY: run test test-newest lint

run: .venv/.run
	@exec $(BIN)/dctl up

test: .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

# The imaging tests need only two of our packages, and no torch.
test-newest: | $(filter $(NEWEST)/%,$(NEWEST_PYTHON))
	$(NEWEST_PYTHON) -m venv $(NEWEST)/env
	$(NEWEST_PYTHON) .ci/imaging_requirements.py > $(NEWEST)/requirements.txt
	$(NEWEST)/env/bin/pip install --quiet --upgrade --only-binary :all: -r $(NEWEST)/requirements.txt
	mkdir -p $(NEWEST)/path/denoised
	ln -sf "$(CURDIR)/config" "$(CURDIR)/imaging" $(NEWEST)/path/denoised/
	PYTHONPATH="$(CURDIR)/$(NEWEST)/path" $(NEWEST)/env/bin/pytest --confcutdir tests/imaging tests/imaging

$(NEWEST)/python/bin/python:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(NEWEST)/python" \
		--override-channels --channel conda-forge python=$(NEWEST_VERSION)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.run
