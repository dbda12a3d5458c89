import re
import subprocess
import sys
import tempfile

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from viewaudit.audit.workbook import open_workbook
from viewaudit.runs.notebooks import find_notebooks

BUNDLED = find_notebooks([])


def write_notebook(path, *sources):
    parameters = new_code_cell(
        'profile = "quick"\nout = None\noverrides = {}\nflag = True', metadata={"tags": ["parameters"]}
    )
    kernel = {"name": "python3", "language": "python", "display_name": "Python 3"}
    nbformat.write(
        new_notebook(cells=[parameters, *map(new_code_cell, sources)], metadata={"kernelspec": kernel}), path
    )
    return path


def test_there_are_twelve_in_order():
    assert [path.name[:2] for path in BUNDLED] == [f"{number:02}" for number in range(12)]
    assert find_notebooks(["1", "sjc", "11_verdicts.ipynb"]) == [BUNDLED[1], BUNDLED[5], BUNDLED[11]]


@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.stem)
def test_each_is_executed_with_parameters_a_figure_and_a_compared_result(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    compared = [output for cell in cells if not cell.metadata.get("tags") for output in cell.outputs]
    # nbval never compares a cell that has no execution count.
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert cells[0].metadata.tags == ["parameters"]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert any(re.search(r"\d", output.get("text", "")) for output in compared)
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)


def test_nbval_fails_on_a_changed_number(tmp_path):
    text = BUNDLED[1].read_text(encoding="utf-8")
    assert text.count("wrapped +20°") == 1
    (tmp_path / "changed.ipynb").write_text(text.replace("wrapped +20°", "wrapped +21°"), encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "changed.ipynb"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in result.stdout
    assert "Cell outputs differ" in result.stdout


def test_a_trained_result_outside_its_tolerance_fails_in_the_quick_profile_only():
    with pytest.raises(AssertionError, match=r"PSNR is 22\.1"):
        open_workbook("quick").expect("PSNR", 22.1, 21.0, within=1.0)
    open_workbook("laptop").expect("PSNR", 22.1, 21.0, within=1.0)


def test_bundled_notebooks_share_a_process_but_no_variable_and_a_users_get_their_own(tmp_path, monkeypatch, viewaudit):
    (bundled := tmp_path / "bundled").mkdir()
    monkeypatch.setattr("viewaudit.runs.notebooks.NOTEBOOKS", bundled)
    source = "import os\nprint(os.getpid(), 'left' in globals())\nleft = 1"
    paths = [write_notebook(folder / f"{n}.ipynb", source) for n, folder in enumerate([bundled] * 2 + [tmp_path] * 2)]
    assert viewaudit("run", *paths, "--out", tmp_path)[0] == 0
    cells = [nbformat.read(path, 4).cells[-1] for path in sorted(tmp_path.glob("results/notebooks/*/*.ipynb"))]
    processes, leftovers = zip(*(cell.outputs[0].text.split() for cell in cells), strict=True)
    assert ([processes.index(own) for own in processes], set(leftovers)) == ([0, 0, 2, 3], {"False"})
    assert {cell.execution_count for cell in cells} == {3}
    assert not any(psutil.pid_exists(int(own)) for own in processes)


def test_run_passes_typed_parameters_and_leaves_the_notebook_alone(tmp_path, viewaudit):
    notebook = write_notebook(tmp_path / "a.ipynb", "import sys\nprint(repr(flag), overrides, sys.executable)")
    before, out = notebook.read_bytes(), tmp_path / "my {out} 结果"
    assert viewaudit("run", notebook, "--out", out, "-p", "flag", "false", "-p", "splatting.steps", "5")[0] == 0
    (executed,) = out.glob("results/notebooks/quick-*/a.ipynb")
    assert (
        nbformat.read(executed, 4).cells[-1].outputs[0].text == f"False {{'splatting.steps': '5'}} {sys.executable}\n"
    )
    assert notebook.read_bytes() == before


@pytest.mark.parametrize(
    ("source", "expected_status", "message"),
    [
        ("1 / 0", 1, "ZeroDivisionError"),
        ("from viewaudit.errors import *\nraise UserError('No photo.')", 2, "No photo."),
    ],
)
def test_run_stops_at_a_failure_naming_the_notebook_and_cell(source, expected_status, message, tmp_path, viewaudit):
    notebooks = write_notebook(tmp_path / "first.ipynb", "x = 1", source), write_notebook(tmp_path / "second.ipynb")
    status, _, errors = viewaudit("run", *notebooks, "--out", tmp_path)
    assert status == expected_status
    assert f"first stopped at cell In [4]: {message}" in errors
    assert "Traceback" not in errors
    assert not list(tmp_path.glob("results/**/second.ipynb"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "shown_objet", "1"], "Did you mean 'shown_object'?"),
        (["-p", "shown_object", "first"], "shown_object cannot be 'first'"),
        (["-p", "shown_object"], "a name and a value"),
        (["05_scj"], "Did you mean '05_sjc'?"),
        (["--profile", "paper"], "objects.folder"),
        (["-p", "splatting.recipe", "papr"], "Did you mean 'paper'?"),
        (["-p", "model", "large"], "No model 'large'"),
        (["-p", "model", "small-base"], "no camera input"),
        (["-p", "objects.folder", tempfile.gettempdir()], "Nothing is written into a data folder"),
    ],
)
def test_a_wrong_parameter_is_refused_before_anything_runs(arguments, message, tmp_path, viewaudit):
    status, _, errors = viewaudit("run", "--out", tmp_path, *arguments)
    assert (status, errors.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert message in errors
