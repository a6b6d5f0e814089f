BIN := .venv/bin
export RAY_USAGE_STATS_ENABLED := 0
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER := 0

.PHONY: install demo test quick lint benchmark benchmark-peers results

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || python3 -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@

demo: install
	rm -rf runs/demo
	$(BIN)/rllib-ina train ina/box_pushing-v0 --team 2,4 --seed 0 --out runs/demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: install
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
