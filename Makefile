# Every target first installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
OUT ?= runs/scan
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
export DATA OUT

.PHONY: demo scan test lint protos constraints

demo: .venv/.installed
	.venv/bin/labelsieve demo

# make scan DATA=photos [OUT=runs/photos] [ARGS="--label-column tag"]
scan: .venv/.installed
	@test -n "$$DATA" || { echo "error: name the data set: make scan DATA=PATH" >&2; exit 2; }
	.venv/bin/labelsieve scan "$$DATA" --out "$$OUT" $(ARGS)

test: lint
	OMP_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/.installed-dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/buf lint protos
	.venv/bin/buf breaking protos --against tests/released/protos.binpb
	.venv/bin/buf format --diff --exit-code protos

protos: .venv/.installed-dev
	protos/generate.sh

# Pins what is in .venv, with the extras that the image installs. Upgrade there first.
constraints: | .venv/bin/pip
	.venv/bin/pip install --quiet --editable '.[dev,s3,gcs]'
	.venv/bin/pip list --format freeze --exclude labelsieve --exclude pip > constraints.txt

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.installed
