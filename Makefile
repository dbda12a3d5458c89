PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
BENCH ?= splat_renderer gpu_splatting gpu_views gpu_finetuning mesh_sweep \
	splat_training mesh_renderer image_metrics reconstruction metric_audit whole_jobs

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
	for name in $(BENCH); do $(BIN)/python benchmarks/$$name.py || exit 1; done

# For maintainers: rerun the quick profile, and keep its outputs in notebooks/.
notebooks: run
	$(BIN)/python scripts/keep_outputs.py

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
