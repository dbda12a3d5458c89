import json
import subprocess
import sys

import pytest
from counting import Counting, count
from test_faults import contents

from viewaudit.files import RESUME, remove, write_text
from viewaudit.runs.store import DONE, RunStore, lock, work_folder

KINDS = "used", "unused", "emptied", "edited", "unreadable", "unfinished", "newer"


@pytest.fixture
def runs(tmp_path):
    """Each kind's folder."""
    made = RunStore(tmp_path / "results").run_all(count, map(Counting, range(len(KINDS))))
    runs = {kind: run.folder for kind, run in zip(KINDS, made, strict=True)}
    manifest = {"format": 1, "profile": "mine", "runs": {"role": [runs["used"].name]}}
    write_text(tmp_path / "tables" / "mine" / "manifest.json", json.dumps(manifest))
    for path in (runs["emptied"] / "steps", runs["emptied"] / "last.txt", runs["unfinished"]):
        remove(path)
    write_text(runs["edited"] / "steps" / "mine.txt", "mine")
    write_text(runs["unreadable"] / "run.json", "[]")
    write_text(runs["newer"] / "run.json", '{"format": 2}')
    write_text(tmp_path / "results" / f".{runs['unfinished'].name}" / RESUME, "0")
    for name in ("photos-202401011200", ".backup-202401011200"):
        write_text(tmp_path / "results" / name / "mine.txt", "mine")
    return runs


@pytest.fixture
def listed(runs, viewaudit, tmp_path):
    def rows(key, *options):
        found = {
            row["name"]: row for row in json.loads(viewaudit("runs", "list", "--out", tmp_path, "--json", *options)[1])
        }
        assert found.keys() <= {folder.name for folder in runs.values()}
        return {kind: found[folder.name][key] for kind, folder in runs.items() if folder.name in found}

    return rows


def test_list_gives_each_runs_state_size_and_tables(runs, listed, viewaudit, tmp_path):
    states = "finished", "finished", "artefacts removed", "finished", "damaged", "unfinished", "newer format"
    assert listed("state") == dict(zip(KINDS, states, strict=True))
    assert listed("state", "--verify")["edited"] == "damaged"
    assert listed("bytes")["used"] == sum(map(len, contents(runs["used"]).values()))
    assert listed("date")["used"] == json.loads((runs["used"] / "run.json").read_bytes())["finished"]
    assert {kind: tables for kind, tables in listed("tables").items() if tables} == {"used": ["mine"]}
    assert len(viewaudit("runs", "list", "--out", tmp_path)[1].splitlines()) == 2 + len(KINDS)


def test_clean_only_shows_until_it_is_told(runs, viewaudit, tmp_path):
    before = contents(tmp_path)
    status, shown, errors = viewaudit("runs", "clean", "--unused", "--out", tmp_path)
    assert (status, "--yes" in errors, contents(tmp_path)) == (0, True, before)
    assert [kind for kind in KINDS if runs[kind].name in shown] == ["unused", "emptied", "edited", "unfinished"]


def test_clean_keeps_what_tables_need_and_whatever_is_not_the_stores(runs, listed, viewaudit, tmp_path):
    write_text(runs["unused"] / "mine.txt", "mine")
    kept = {kind: contents(runs[kind]) for kind in ("used", "unreadable", "newer")}
    assert viewaudit("runs", "clean", "--unused", "--out", tmp_path, "--yes")[0] == 0
    assert list(listed("state")) == ["used", "edited", "unreadable", "newer"]
    assert {kind: contents(runs[kind]) for kind in kept} == kept
    assert len(list(tmp_path.rglob("mine.txt"))) == 4
    assert {path.name for path in tmp_path.glob("results/.*")} == {".locks", ".backup-202401011200"}


def test_by_default_nothing_that_was_computed_to_its_end_is_removed(runs, listed, viewaudit, tmp_path):
    write_text(unpublished := work_folder(tmp_path / "results", runs["emptied"].name) / DONE, "{}")
    assert viewaudit("runs", "clean", "--out", tmp_path, "--yes")[0] == 0
    assert (set(KINDS) - set(listed("state")), unpublished.exists()) == ({"unfinished"}, True)


def length(file, folder):
    return {"length": file.stat().st_size}


def test_a_run_whose_artefact_a_tables_run_read_is_used(runs, listed, tmp_path):
    reader = RunStore(tmp_path / "results").run(length, runs["unused"] / "last.txt")
    runs["reader"], manifest = reader.folder, {"format": 1, "profile": "other", "runs": {"role": [reader.name]}}
    write_text(tmp_path / "tables" / "other" / "manifest.json", json.dumps(manifest))
    assert [kind for kind, tables in listed("tables").items() if tables == ["other"]] == ["unused", "reader"]


def test_artefacts_go_and_records_stay_and_links_are_not_followed(runs, listed, viewaudit, tmp_path):
    for path, moved in ((runs["used"] / "steps", tmp_path / "steps"), (runs["unused"], tmp_path / "run")):
        path.symlink_to(path.rename(moved))
    before = contents(tmp_path / "steps"), contents(tmp_path / "run")
    assert viewaudit("runs", "clean", "--out", tmp_path, "--artefacts", "--yes")[0] == 0
    assert (listed("state")["used"], list(listed("state"))) == ("artefacts removed", list(KINDS))
    assert (contents(tmp_path / "steps"), contents(tmp_path / "run")) == before
    assert RunStore(tmp_path / "results").run(count, Counting(0)).is_whole()


def test_names_narrow_the_cleaning(runs, listed, viewaudit, tmp_path):
    assert "Did you mean 'count'?" in viewaudit("runs", "clean", "cuont", "--out", tmp_path, "--yes")[2]
    viewaudit("runs", "clean", runs["unused"].name, "--out", tmp_path, "--yes")
    assert set(KINDS) - set(listed("state")) == {"unused"}


def test_nothing_is_cleaned_under_a_running_run(runs, listed, viewaudit, tmp_path):
    with lock(tmp_path / "results", runs["unfinished"].name):
        status, _, errors = viewaudit("runs", "clean", "--out", tmp_path, "--yes")
        assert (listed("state")["unfinished"], list(listed("state"))) == ("running", list(KINDS))
    assert (status, "is running" in errors) == (2, True)


def test_neither_imports_torch(runs, tmp_path):
    code = "import sys; sys.modules['torch'] = None; import viewaudit.__main__"
    for command in (["list", "--verify"], ["clean", "--unused", "--yes"]):
        subprocess.run([sys.executable, "-c", code, "runs", *command], cwd=tmp_path, check=True)
    assert not runs["unused"].exists()
