import json

import nbformat
import numpy as np
import pandas as pd
import pytest

from viewaudit.data.images import write_image
from viewaudit.errors import UserError
from viewaudit.metrics.explaining import printed_value
from viewaudit.metrics.protocol_files import select_protocols
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.runs.notebooks import notebook_parameters
from viewaudit.runs.profiles import load_profile

BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(30))


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "my {own}.YML").write_bytes(text.encode(encoding))
        return tmp_path / "my {own}.YML"

    return save


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("\tsteps:\t010", 10),
        ("\xa0\xa0steps:\xa010,000", 10_000),
        ("  steps: 10\u202f000", 10_000),
        ("  steps: 1e4", 10_000),
        ("  occlusion: 0,25", 0.25),
        ("  occlusion: 1e-3", 0.001),
        ("  already_clean: no", False),
        ("  recipe: “released”", "released"),
    ],
)
def test_a_value_is_read_as_it_was_meant(line, expected, saved):
    profile = load_profile(saved(f"splatting:\r\n{line}\r\n", "utf-16"))
    assert getattr(profile.splatting, line.split(":")[0].strip()) == expected


@pytest.mark.parametrize(
    ("typed", "folder"),
    [
        ("no", "no"),
        ("010", "010"),
        ("1.10", "1.10"),
        (r"data\new", "data/new"),
        (r'"data\new\table"', "data/new/table"),
        (json.dumps("扫描\\a"), "扫描/a"),
        ("“Bob’s\xa0scans”", "Bob’s\xa0scans"),
        ("~/scans", "home/scans"),
    ],
)
def test_a_folder_is_found_as_it_was_typed(typed, folder, saved, tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / folder).mkdir(parents=True)
    assert load_profile(saved(f"objects:\n  folder: {typed}\n")).objects.folder == tmp_path / folder


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("splatting:\n  steps: 10.000", r"line 2: splatting.steps cannot be '10.000'.* 10000\."),
        ("splatting:\n  steps: yes", "line 2: splatting.steps cannot be 'yes'"),
        ("splatting:\n  stesp: 1", "line 2: .*Did you mean 'splatting.steps'"),
        ("splatting.steps: 1\nsplatting: {steps: 2}", "line 2: .*appears twice"),
        ("splatting:\n\tsteps: 1\n  seeds: 2", "line 3: .*tabs"),
        ("model: é", "Save it as UTF-8"),
        ("- quick", "must hold keys and values"),
        pytest.param(BOMB, "aliases", id="bomb"),
        ("a: &a [*a]", "aliases"),
        pytest.param("[" * 1000, "too deeply", id="deep"),
        pytest.param("#" * 1_000_001, "larger than", id="large"),
    ],
)
def test_an_unclear_profile_is_refused_with_its_cause(text, message, saved):
    with pytest.raises(UserError, match=message):
        load_profile(saved(text, "cp1252"))


def test_an_override_is_read_as_a_file_is():
    splatting = load_profile("quick", {"splatting.already_clean": "false", "splatting.steps": "30,000"}).splatting
    assert (splatting.already_clean, splatting.steps) == (False, 30_000)


def test_a_protocol_is_read_as_it_was_meant(saved):
    text = "library: 1.10\nbackground: #808080\nclamp: no\ncrop: 010\nssim_range: 0,5\nvalues: [−1,1]\nmetrics: psnr"
    (own,) = select_protocols(saved(text), PROTOCOLS)
    assert (own.library, own.background, own.clamp, own.crop) == ("1.10", "#808080", False, 10)
    assert (own.ssim_range, own.values, own.metrics) == (0.5, (-1, 1), ("psnr",))


@pytest.mark.parametrize(("text", "expected"), [("0,870", (0.87, 5e-4)), ("25,41\xa0", (25.41, 5e-3))])
def test_a_published_value_keeps_its_last_digit_after_a_comma(text, expected):
    assert printed_value(text) == pytest.approx(expected)


def test_the_names_of_methods_and_scenes_stay_text(tmp_path, viewaudit):
    folders = [tmp_path / name for name in ("=1+1", "<b>&_%", "references", "真 {gt}")]
    for folder, level in zip(folders, (1, 2, 3, 0), strict=True):
        write_image(folder / "=1+1" / "a.png", np.full((4, 4), level, np.uint8))
    status, output, _ = viewaudit("rank", *folders, "--metrics", "psnr", "--tables", tmp_path / "表 {t}")
    assert (status, output.count("SHA-256"), "=1+1, <b>&_%, references" in output) == (0, 4, True)
    stem = tmp_path / "表 {t}" / "ranking_items"
    items = pd.read_csv(stem.with_suffix(".csv"))
    assert (set(items.method), set(items["item"])) == ({"'=1+1", "<b>&_%", "references"}, {"'=1+1/a"})
    for suffix, escaped in {".md": r"\<b\>\&\_%", ".tex": r"\textless{}b\textgreater{}\&\_\%"}.items():
        assert escaped in stem.with_suffix(suffix).read_text(encoding="utf-8")


def test_parameters_on_the_command_line_are_read_as_a_profiles_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("010", "no"):
        (tmp_path / name).mkdir()
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
    notebook.cells = [nbformat.v4.new_code_cell("rate = 0.5\nsteps = 1", metadata={"tags": ["parameters"]})]
    nbformat.write(notebook, path := tmp_path / "mine.ipynb")
    given = {"splatting.captures": "[010, no]", "rate": "0,25", "steps": "10,000"}
    profile, plan = notebook_parameters([path], "quick", tmp_path, given)
    assert [own.name for own in profile.splatting.captures] == ["010", "no"]
    assert (plan[path]["rate"], plan[path]["steps"]) == (0.25, 10_000)
    with pytest.raises(UserError, match=r"steps cannot be '10\.000'.*Write it as 10000"):
        notebook_parameters([path], "quick", tmp_path, {"steps": "10.000"})
