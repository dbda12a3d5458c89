"""`viewaudit data render`."""

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image
from test_mesh_files import save_obj

from viewaudit.audit.experiments.finetuning import Finetuning, finetune
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.data import render_sets
from viewaudit.data.marked import marked_mesh
from viewaudit.data.mesh_files import write_mesh
from viewaudit.data.render_folders import objaverse_split, rendered_object
from viewaudit.data.views import render_orbits
from viewaudit.geometry.cameras import CameraBand
from viewaudit.geometry.raster import Light
from viewaudit.geometry.shapes import box
from viewaudit.runs.fingerprints import Subfolders
from viewaudit.zero123.checkpoints import model_file
from viewaudit.zero123.training import TrainingConfig


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def meshes(tmp_path):
    for index, name in enumerate(["a {1}.ply", "杯/model.obj", "z.v2.stl"]):
        write_mesh(tmp_path / "meshes" / name, box((1, 2, 1 + index)).painted((0.8, 0.2, 0.1)))
    return tmp_path / "meshes"


@pytest.fixture
def render(viewaudit):
    def run(source, out, *options):
        return viewaudit("data", "render", source, "--out", out, "--views", 3, "--size", 64, *options)

    return run


@pytest.mark.parametrize("options", [[], ["--whole-sphere"]])
def test_a_y_up_asset_reads_back_as_the_upright_mesh_from_the_stored_cameras(options, tmp_path, render, monkeypatch):
    monkeypatch.setattr(render_sets, "random_light", lambda rng: Light())
    write_mesh(tmp_path / "toy.glb", marked_mesh().scaled(7).moved((3, 0, 1)))
    assert render(tmp_path / "toy.glb", tmp_path / "out", "--views", 14, *options)[0] == 0
    (found,) = ObjectSet((0,), 2, CameraBand(), tmp_path / "out").renders
    images, orbits = map(np.stack, zip(*(found.view(index, 64) for index in range(14)), strict=True))
    assert np.abs(images - render_orbits(marked_mesh().in_unit_cube(), orbits, 64).astype(int)).mean() < 0.1
    assert CameraBand().holds(orbits).all() == (not options)
    assert Image.open(found.locate(0)[0]).getchannel("A").getextrema() == (0, 255)


def test_the_output_is_trained_on_and_its_held_out_object_is_scored(meshes, tmp_path, render):
    before, out = contents(meshes), tmp_path / "out"
    assert render(meshes, out)[:2] == (0, f"{out}\n")
    assert contents(meshes) == before
    training, (held_out,) = objaverse_split(out)
    assert sorted([*training, held_out]) == ["a {1}", "z.v2", "杯__model"]
    config = Finetuning(model_file("small-base"), 2, TrainingConfig(1, 2), 3, renders=Subfolders(out, tuple(training)))
    assert 0 < finetune(config, tmp_path)["losses"][0] < 10
    objects = ObjectSet((0,), 2, CameraBand(), out)
    assert objects.name(0) == held_out
    np.testing.assert_array_equal(objects.views(0, 64).orbits[2], rendered_object(out / held_out).locate(2)[1])


def test_an_interrupted_run_shows_no_half_object_and_resumes_to_the_same_files(meshes, tmp_path, render, monkeypatch):
    out, write, calls = tmp_path / "out", render_sets.write_image, []

    def until_the_disk_fills(path, image):
        calls.append([own.name for own in out.glob("[!.]*/")])
        if len(calls) > 4:
            raise OSError("No space left on device")
        write(path, image)

    with monkeypatch.context() as patch:
        patch.setattr(render_sets, "write_image", until_the_disk_fills)
        assert render(meshes, out)[0] == 2
    assert calls[-1] == ["a {1}"]
    (out / ".draft").mkdir()
    (out / ".draft" / "007.png").touch()  # as a kill leaves it
    assert "up: 2. Finished earlier: 1." in render(meshes, out)[2]
    render(meshes, tmp_path / "whole")
    render(meshes, tmp_path / "other", "--seed", 1)
    assert contents(out) == contents(tmp_path / "whole")
    assert (out / "z.v2" / "000.npy").read_bytes() != (tmp_path / "other" / "z.v2" / "000.npy").read_bytes()


def test_a_changed_texture_is_noticed(tmp_path, render):
    file = save_obj(tmp_path / "meshes")
    assert [render(file, tmp_path / "out")[0] for _ in range(2)] == [0, 0]
    Image.new("RGB", (2, 2), "blue").save(file.parent / "maps" / "my skin.png")
    assert "as it is now" in render(file, tmp_path / "out")[2]


def test_mistakes_are_named_and_lose_nothing(meshes, tmp_path, render):
    out = tmp_path / "out"
    (meshes / "broken.glb").write_bytes(b"junk")
    status, _, errors = render(meshes, out)
    assert (status, "broken.glb" in errors, sum(map(len, objaverse_split(out)))) == (2, True, 3)
    write_mesh(meshes / "z.v2.stl", box((5, 1, 1)))
    before = contents(tmp_path)
    for arguments, message in [
        ((meshes, out), "z.v2.stl as it is now"),
        ((meshes, out, "--seed", 1), "other settings"),
        ((meshes, meshes / "views"), "into a data folder"),
        ((meshes / "z.v2.stl", meshes), "holds other files"),
        ((meshes, out, "--up", "x"), "Unknown up axis"),
    ]:
        status, _, errors = render(*arguments)
        assert (status, message in errors) == (2, True), errors
    with FileLock(out / ".lock"):
        assert "Another process" in render(meshes, out)[2]
    assert contents(tmp_path) == before
    (meshes / "Broken.obj").touch()
    assert "have the same name" in render(meshes, out)[2]
