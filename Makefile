PYTHON ?= python3
CONSTRAINTS ?= constraints.txt
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.ready
BENCH ?= splat_renderer gpu_splatting gpu_views gpu_finetuning mesh_sweep \
	splat_training mesh_renderer image_metrics reconstruction metric_audit posing whole_jobs

.PHONY: run test setup lab lint bench notebooks check-install

run: $(READY)
	$(BIN)/viewaudit run $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

setup: $(READY)

lab: $(READY)
	VIEWAUDIT_OUT="$(CURDIR)" $(BIN)/viewaudit lab notebooks $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	for name in $(BENCH); do $(BIN)/python benchmarks/$$name.py || exit 1; done

# For maintainers: rerun the quick profile, and keep its outputs in notebooks/.
notebooks: run
	$(BIN)/python scripts/keep_outputs.py

# For maintainers: install from a wheel and from git into new environments, and use them. ARGS go to `viewaudit run`.
check-install: $(READY)
	$(BIN)/python scripts/check_install.py $(ARGS)

# `make setup CONSTRAINTS=` takes the newest libraries in place of those behind the committed tables.
$(READY): pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install $(addprefix --constraint ,$(CONSTRAINTS)) --editable ".[dev]"
	touch $@
