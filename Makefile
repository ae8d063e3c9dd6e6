# Each target makes its own virtual environment; only Python 3.10+ and make are needed.
PYTHON ?= python3

.PHONY: demo test test-all lint clean

demo: .venv-demo/ready
	.venv-demo/bin/edgeelm simulate arm6 -o demo/train.csv.gz --seconds 30
	.venv-demo/bin/edgeelm simulate arm6 -o demo/test.csv.gz --seconds 10 --seed 1
	.venv-demo/bin/edgeelm learn demo/train.csv.gz --test demo/test.csv.gz -o demo/arm6.elm
	.venv-demo/bin/edgeelm predict demo/arm6.elm demo/test.csv.gz -o demo/torque.csv
	.venv-demo/bin/edgeelm export demo/arm6.elm --to onnx -o demo/board

test: .venv/ready
	.venv/bin/pytest -n auto -m "not slow"

test-all: .venv/ready
	.venv/bin/pytest -n auto

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/ready: EXTRAS = [test,lint]
.venv/ready .venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".$(EXTRAS)"
	touch $@

clean:
	rm -rf .venv .venv-demo demo dist
