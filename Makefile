PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test setup lab lint bench notebooks

run: $(READY)
	$(BIN)/viewaudit run $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

setup: $(READY)

lab: $(READY)
	VIEWAUDIT_OUT="$(CURDIR)" $(BIN)/jupyter lab notebooks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python benchmarks/splat_renderer.py
	$(BIN)/python benchmarks/splat_training.py
	$(BIN)/python benchmarks/mesh_renderer.py
	$(BIN)/python benchmarks/image_metrics.py
	$(BIN)/python benchmarks/metric_audit.py
	$(BIN)/python benchmarks/reconstruction.py

# For maintainers: rerun the quick profile, and keep its outputs in notebooks/.
notebooks: run
	$(BIN)/python scripts/keep_outputs.py

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
