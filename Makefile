# Each target makes its own virtual environment; only Python 3.10+ and make are needed.
PYTHON ?= python3
# A worker on every core leaves none for BLAS's threads, which then only spin.
PYTEST = OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n auto --dist worksteal

.PHONY: demo test test-all lint reference clean

demo: .venv-demo/ready
	.venv-demo/bin/edgeelm demo -o demo

test: .venv/ready
	$(PYTEST) -m "not slow"

test-all: .venv/ready
	$(PYTEST)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

reference: .venv/ready
	.venv/bin/python docs/reference.py reference

.venv/ready: EXTRAS = [test,lint]
.venv/ready .venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".$(EXTRAS)"
	touch $@

clean:
	rm -rf .venv .venv-demo .venv-lowest demo dist reference
