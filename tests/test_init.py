import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
import requests
from lab_server import jupyterlab, with_a_stray_kernel

from viewaudit.runs.copies import with_edits
from viewaudit.runs.notebooks import find_notebooks

BUNDLED = find_notebooks([])
NAME = "01_cameras.ipynb"
# Prints the interpreter, and the addresses on which the kernel and the process that started it listen.
WHERE = """import sys, psutil
sockets = [own for process in (psutil.Process(), psutil.Process().parent()) for own in process.net_connections()]
print(sys.executable, {own.laddr.ip for own in sockets if own.status == "LISTEN"} - {"::1"})"""
HERE = f"{sys.executable} {{'127.0.0.1'}}\n"


@pytest.fixture
def edited(tmp_path, viewaudit):
    """A user's copy, in which one notebook has only its parameters and WHERE."""
    folder = tmp_path / "my {out} 结果" / "new"
    assert viewaudit("init", folder)[0] == 0
    notebook = nbformat.read(folder / NAME, 4)
    parameters = next(cell for cell in notebook.cells if cell.metadata.get("tags") == ["parameters"])
    notebook.cells = [parameters, nbformat.v4.new_code_cell(WHERE)]
    nbformat.write(notebook, folder / NAME)
    return folder


def test_init_restores_what_is_missing_and_overwrites_nothing(edited, viewaudit):
    mine = (edited / NAME).read_bytes()
    (edited / BUNDLED[0].name).unlink()
    status, output, _ = viewaudit("init", edited)
    assert status == 0
    assert all(words in output for words in (": 1.", NAME, "viewaudit lab"))
    expected = {path.name: path.read_bytes() for path in BUNDLED} | {NAME: mine}
    assert {path.name: path.read_bytes() for path in edited.glob("*.ipynb")} == expected
    status, _, errors = viewaudit("init", edited / NAME)
    assert (status, "is a file" in errors, (edited / NAME).read_bytes()) == (2, True, mine)


def test_the_copy_of_a_read_only_installation_is_editable(tmp_path, monkeypatch, viewaudit):
    (original := tmp_path / NAME).write_text('{"cells": []}')
    original.chmod(0o444)
    monkeypatch.setattr("viewaudit.runs.notebooks.NOTEBOOKS", original.parent)
    assert viewaudit("init", tmp_path / "copy")[0] == 0
    assert (tmp_path / "copy" / NAME).stat().st_mode & 0o200


def test_an_untouched_copy_does_not_replace_its_upgraded_original(edited, tmp_path, monkeypatch):
    upgraded = [tmp_path / path.name for path in BUNDLED[:2]]
    for path in upgraded:
        path.write_text('{"cells": []}')
    monkeypatch.setattr("viewaudit.runs.notebooks.NOTEBOOKS", tmp_path)
    monkeypatch.chdir(edited)
    assert with_edits(upgraded) == [upgraded[0], Path(NAME)]


def test_no_link_in_a_copy_is_broken(edited):
    notebooks = [nbformat.read(path, 4) for path in edited.glob("*.ipynb")]
    cells = [cell for notebook in notebooks for cell in notebook.cells if cell.cell_type == "markdown"]
    links = {link for cell in cells for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", cell.source)}
    assert links
    assert links <= {path.name for path in edited.iterdir()}


def test_run_takes_the_edited_copy_and_this_interpreter_and_stays_on_loopback(edited, tmp_path, monkeypatch, viewaudit):
    for name, value in with_a_stray_kernel({}, tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(edited)
    assert viewaudit("run", "01")[0] == 0
    assert nbformat.read(edited / "results" / "notebooks" / "quick" / NAME, 4).cells[-1].outputs[0].text == HERE


def test_lab_takes_this_interpreter_stays_on_loopback_and_wants_its_token(edited, tmp_path):
    command = [sys.executable, "-m", "viewaudit", "lab", edited]
    with jupyterlab(command, tmp_path, with_a_stray_kernel(os.environ, tmp_path)) as lab:
        assert "JupyterLab" in lab.ask("GET", "lab").text
        assert lab.run(NAME) == HERE
        assert requests.get(f"{lab.url}api/contents", timeout=60).status_code == 403
