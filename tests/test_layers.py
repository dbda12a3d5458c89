import re
import subprocess
import sys

from viewaudit.runs.fingerprints import PACKAGE

LOWER = {"geometry", "data", "metrics"}
MAY_IMPORT = {
    "geometry": set(),
    "data": {"geometry"},
    "metrics": {"geometry", "data"},
    "runs": set(),
    "zero123": LOWER,
    "splatting": LOWER,
    "spotless": {*LOWER, "splatting"},
    "plots": LOWER,
    "audit": {*LOWER, "runs", "zero123", "splatting", "spotless"},
    "report": {"metrics", "runs", "audit", "plots"},
}


def test_imports_point_one_way():
    for layer, allowed in MAY_IMPORT.items():
        for file in (PACKAGE / layer).rglob("*.py"):
            imported = set(re.findall(r"(?:from|import) viewaudit\.(\w+)", file.read_text(encoding="utf-8")))
            assert imported & {*MAY_IMPORT, "cli"} <= {layer, *allowed}, file


def test_the_methods_and_their_benchmarks_import_on_a_bare_gpu_host():
    blocked = ["typer", "pydantic", "pycolmap", "papermill", "IPython", "trimesh", "embreex", "platformdirs", "pooch"]
    modules = "viewaudit.zero123.shipped, viewaudit.zero123.sjc, viewaudit.zero123.meshing, viewaudit.spotless.recipes"
    modules += ", gpu_finetuning, gpu_splatting, gpu_views"
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import {modules}"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=PACKAGE.parents[1] / "benchmarks", capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
