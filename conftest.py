"""Settings for the tests and for nbval's notebooks."""

import json
import os
import tempfile
from pathlib import Path

import pytest


def pytest_configure(config):
    # The notebooks' kernels inherit this, so nbval starts from an empty store and leaves the checkout alone.
    out = tempfile.TemporaryDirectory(prefix="viewaudit-")
    config.add_cleanup(out.cleanup)
    os.environ |= {"VIEWAUDIT_OUT": out.name, "TQDM_DISABLE": "1"}


@pytest.fixture(scope="session")
def real_data():
    if "VIEWAUDIT_TEST_DATA" not in os.environ:
        pytest.skip("set VIEWAUDIT_TEST_DATA to a folder of real data")
    return Path(os.environ["VIEWAUDIT_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_scene(tmp_path_factory):
    """A capture's folder, with true masks and clean twins."""
    from viewaudit.data.colmap import write_capture
    from viewaudit.data.tabletop import Tabletop, tabletop_capture

    table = tabletop_capture(Tabletop(views=9, test_views=2, width=48, points=300))
    folder = tmp_path_factory.mktemp("scene")
    write_capture(folder, table.train + table.test + table.clean, table.points, table.point_colours)
    return folder


@pytest.fixture(scope="module")
def blobs():
    from synthetic import VIEWS, blob_capture

    return blob_capture(VIEWS)


@pytest.fixture(scope="module")
def blob_features(blobs, tmp_path_factory):
    from synthetic import revealing_features

    return revealing_features(blobs, tmp_path_factory.mktemp("features"))


@pytest.fixture
def no_networks(monkeypatch, tmp_path):
    """A machine that is offline, with nothing cached."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.delenv("VIEWAUDIT_NETWORKS", raising=False)


@pytest.fixture
def viewaudit(capsys):
    """Runs the command in this process, and returns its exit status, standard output and standard error."""
    from viewaudit.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def scores(viewaudit):
    """Runs a command with --json, and returns its rows by protocol and metric."""

    def run(*arguments):
        status, output, errors = viewaudit(*arguments, "--json")
        assert status == 0, errors
        return {(row["protocol"], row["metric"]): row for row in json.loads(output, parse_constant=pytest.fail)}

    return run
