BIN := .venv/bin
export RAY_USAGE_STATS_ENABLED := 0
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER := 0

.PHONY: install demo test quick lint benchmark benchmark-peers results

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || python3 -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@

# multiwalker's Box2D has no wheel for Python 3.14, and pip's isolated builds cannot run PyPI's SWIG.
.venv/box2d: | install
	$(BIN)/pip install --quiet setuptools swig
	PATH="$(CURDIR)/$(BIN):$$PATH" CFLAGS=-O1 pip install --quiet --no-build-isolation box2d-py==2.3.8
	touch $@

demo: install
	rm -rf runs/demo
	$(BIN)/rllib-ina train ina/box_pushing-v0 --team 2,4 --seed 0 --out runs/demo

test: install .venv/box2d
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: install .venv/box2d
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(BIN)/python benchmarks/updates.py

benchmark-peers: install
	$(BIN)/python benchmarks/updates.py --peers benchmarks/peers

results: install
	$(BIN)/python benchmarks/results.py
