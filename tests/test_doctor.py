import re
import socket
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch

from viewaudit import networks
from viewaudit.audit import doctor, preflight
from viewaudit.audit.workbook import open_workbook
from viewaudit.errors import UserError
from viewaudit.networks import BIREFNET, DINOV2, FOLDER_VARIABLE, VGG

TOKEN = "hf_" + "x" * 34


def row(output, name):
    return re.search(rf"(?m)^{name}  +(.*)", output)[1]


@pytest.fixture
def hub(no_networks, tmp_path, monkeypatch):
    """Stands in for the hub, and lists what is downloaded. Each file holds its own name."""
    downloads = []

    def download(name, filename):
        downloads.append(f"{name}/{filename}")
        (path := tmp_path / f"blob-{len(downloads)}").write_text(downloads[-1])
        return path

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return downloads


def test_it_says_what_is_missing_and_downloads_nothing_and_shows_no_token_or_home(
    hub, tmp_path, monkeypatch, viewaudit
):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "mistyped"))
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setitem(sys.modules, "rembg", None)
    monkeypatch.chdir(tmp_path)
    status, output, _ = viewaudit("doctor")
    assert (status, hub, list(tmp_path.iterdir())) == (0, [], [])
    assert row(output, VGG).startswith("missing, about 550 MB")
    assert all(row(output, name).startswith("not ready") for name in ("quick", "laptop", "paper"))
    assert DINOV2 in row(output, "splat")
    assert row(output, BIREFNET).startswith("missing")
    assert "pip install" in row(output, "background extra")
    assert row(output, FOLDER_VARIABLE) == f"{Path('~/mistyped')} (no such folder)"
    assert all(words in output for words in ("doctor --profile quick --fetch", "Google Scanned Objects"))
    assert TOKEN not in output
    assert str(tmp_path) not in output


def test_a_fetched_folder_is_all_that_an_offline_machine_needs(hub, tmp_path, monkeypatch, viewaudit):
    folder = tmp_path / "class {1} 网络"
    assert viewaudit("doctor", "--to", folder)[0] == 2
    assert viewaudit("doctor", "--profile", "quick", "--fetch", "--to", folder)[0] == 0
    files = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert files == {own: own for own in hub}
    assert set(files) == {f"{VGG}/model.safetensors", f"{DINOV2}/model.safetensors", f"{DINOV2}/config.json"}
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    output = viewaudit("doctor", "--profile", "quick")[1]
    assert (row(output, "quick")[:6], row(output, "splat")) == ("ready:", "ready")


def test_a_commands_network_is_fetched_by_name(hub, viewaudit):
    assert "Did you mean" in viewaudit("doctor", "--fetch", "--network", BIREFNET[:-1])[2]
    assert hub == []
    assert viewaudit("doctor", "--profile", "quick", "--fetch", "--network", BIREFNET)[0] == 0
    assert hub[-1] == f"{BIREFNET}/onnx/model.onnx"


def test_with_no_network_the_missing_one_is_named_without_retrying(no_networks, monkeypatch, viewaudit):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint, constants = f"http://127.0.0.1:{deaf.getsockname()[1]}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda _: pytest.fail("It waited to try again."))
        status, _, errors = viewaudit("doctor", "--fetch")
    assert (status, errors.count("\n")) == (2, 1)
    assert all(words in errors for words in (VGG, networks.FOLDER_VARIABLE))


def test_a_gpu_without_nvcc_is_named_before_any_notebook_runs(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "gsplat.csrc", None)
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", type("Backend", (), {"_C": None}))
    with pytest.raises(UserError, match="nvcc, and found none"):
        preflight.check_workbook(open_workbook("quick", tmp_path))
    assert "nvcc" in dict(doctor._commands())["splat"]
    assert "nvcc" in doctor._profile("quick")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_nothing_starts_nvcc(tiny_scene, tmp_path, monkeypatch, viewaudit):
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", None)  # which compiles when it is imported, given nvcc
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert viewaudit("splat", tiny_scene, "--method", "3dgs", "--steps", 20, "--out", tmp_path)[0] == 0
    (record,) = (path.read_text(encoding="utf-8") for path in tmp_path.glob("results/*/run.json"))
    assert not any(own in record for own in (TOKEN, tiny_scene.parent.name, f"{Path.home()}/"))
