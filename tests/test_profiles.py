import pytest

from viewaudit.errors import UserError
from viewaudit.runs.profiles import PROFILES, load_profile


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_overrides_its_base_and_its_paths_are_relative_to_it(encoding, tmp_path):
    (tmp_path / "扫描").mkdir()
    text = "base: laptop\r\nobjects:\r\n  folder: 扫描\r\nsplatting.steps: 7\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    profile = load_profile(tmp_path / "mine.yaml")
    assert (profile.name, profile.objects.folder, profile.splatting.steps) == ("mine", tmp_path / "扫描", 7)
    assert profile.splatting.seeds == PROFILES["laptop"].splatting.seeds


def test_empty_sections_and_numeric_folders_are_read_and_repeated_sections_refused(tmp_path):
    (tmp_path / "2024").mkdir()
    (tmp_path / "mine.yaml").write_text("objects:\n  # count: 3\nsplatting:\n  captures: 2024\n")
    assert load_profile(tmp_path / "mine.yaml").splatting.captures == (tmp_path / "2024",)
    (tmp_path / "mine.yaml").write_text("splatting: {steps: 5}\nsplatting: {seeds: 2}\n")
    with pytest.raises(UserError, match="'splatting' appears twice"):
        load_profile(tmp_path / "mine.yaml")


def test_a_changed_profile_never_takes_a_built_in_name(tmp_path):
    (tmp_path / "quick.yaml").write_text("splatting: {steps: 7}")
    assert load_profile("quick", {"splatting.seeds": "1"}) == PROFILES["quick"]
    assert load_profile("quick", {"splatting.steps": "7"}).name.startswith("quick-")
    assert load_profile(tmp_path / "quick.yaml").name.startswith("quick-")


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("lapto", {}, "Did you mean 'laptop'"),
        ("absent.yaml", {}, "No profile file"),
        ("quick", {"splatting": {"step": 1}}, "Did you mean 'splatting.steps'"),
        ("quick", {"splatting.steps": "-3"}, "splatting.steps cannot be '-3'"),
        ("quick", {"splatting.captures": "absent"}, "No data folder"),
        ("quick", {"splatting.clutter": "."}, "needs splatting.captures"),
    ],
)
def test_mistakes_are_named(name, overrides, message):
    with pytest.raises(UserError, match=message):
        load_profile(name, overrides)
