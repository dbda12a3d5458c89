import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from released_layouts import save_diffusion

from viewaudit.errors import UserError
from viewaudit.networks import STABLE_DIFFUSION
from viewaudit.spotless import clusters
from viewaudit.spotless import features as feature_files
from viewaudit.spotless.extractors import EXTRACTORS, diffusion_features
from viewaudit.spotless.features import FeatureFiles, write_features
from viewaudit.threads import WORKERS

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def tiny_diffusion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks") / STABLE_DIFFUSION
    return folder, save_diffusion(folder)


@torch.no_grad()
def test_diffusion_features_follow_the_published_steps(tiny_diffusion):
    folder, parts = tiny_diffusion
    photo = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
    (found,) = diffusion_features([photo], {name: folder / name for name in EXTRACTORS["sd21"].files}, 160)

    pixels = torch.tensor(np.array(Image.fromarray(photo).resize((160, 160)))).permute(2, 0, 1)[None] / 255 * 2 - 1
    posterior, generator, seen = parts["vae"].encode(pixels).latent_dist, torch.Generator().manual_seed(0), []
    signal = (1 - torch.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2)[:262].prod()
    prompt = parts["text_encoder"].eval()(torch.tensor([[49406, 49407] + [0] * 75])).last_hidden_state
    parts["unet"].up_blocks[1].register_forward_hook(lambda _block, _inputs, output: seen.append(output))
    for _ in range(4):
        spread, noise = (torch.randn(1, 4, 20, 20, generator=generator) for _ in range(2))
        latents = 0.18215 * (posterior.mean + posterior.std * spread)
        parts["unet"](signal.sqrt() * latents + (1 - signal).sqrt() * noise, 261, prompt)
    assert (found.shape, found.dtype) == ((8, 10, 10), np.float32)  # a sixteenth of the side, as 50 is of 800
    np.testing.assert_allclose(found, torch.cat(seen).mean(dim=0), atol=1e-4)


def test_the_command_extracts_them_once_in_the_authors_layout(
    tiny_diffusion, tiny_scene, tmp_path, monkeypatch, viewaudit
):
    monkeypatch.setenv("VIEWAUDIT_NETWORKS", str(tiny_diffusion[0].parents[1]))
    monkeypatch.setitem(EXTRACTORS, "sd21", EXTRACTORS["sd21"]._replace(side=128))
    for method in ("sls-mlp", "sls-agg"):
        options = "--features", "sd21", "--method", method, "--steps", 3, "--out", tmp_path
        status, _, errors = viewaudit("splat", tiny_scene, *options)
        assert (status, "features from Stable Diffusion 2.1" in errors) == (0, True), errors
    (file,) = tmp_path.glob("results/features-*/features/2clutter000.npy")
    assert np.load(file).shape == (8, 8, 8)


def test_the_authors_files_are_read_as_they_are_and_memory_stays_bounded(tmp_path, monkeypatch):
    stored = np.random.default_rng(0).normal(3, 5, (6, 1280, 5, 4)).astype(np.float32)
    for index, own in enumerate(stored):
        np.save(tmp_path / f"IMG.{index}.npy", own)
    for limit, kept in ((stored.nbytes, 6), (stored.nbytes - 1, 0)):
        monkeypatch.setattr(feature_files, "KEPT_BYTES", limit)
        files = FeatureFiles.in_folder(tmp_path, [f"img.{index}" for index in range(6)])
        first, second = ([files.read(index) for index in range(6)] for _ in range(2))
        assert np.array_equal(torch.stack(second), stored.transpose(0, 2, 3, 1))
        assert sum(a is b for a, b in zip(first, second, strict=True)) == kept


@pytest.mark.parametrize("limit", [0, 2**28])
def test_a_stream_gives_the_views_in_order_however_each_is_stored(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_files, "KEPT_BYTES", limit)
    rng = np.random.default_rng(0)
    stored = [
        np.asarray(rng.normal(size=(3, *grid)), dtype, order)
        for dtype in ("f2", "f4", "f8")
        for grid, order in (((4, 5), "C"), ((6, 2), "F"), ((1, 7), "F"))
    ]
    write_features(tmp_path, "abcdefghi", stored, standardise=False)
    views = rng.integers(9, size=40).tolist()
    found = list(FeatureFiles.in_folder(tmp_path, "abcdefghi").stream(views, CPU))
    for view, features in zip(views, found, strict=True):
        assert np.array_equal(features, stored[view].astype("f4").transpose(1, 2, 0))


def test_a_stream_reads_only_a_few_files_ahead_and_leaves_no_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_files, "KEPT_BYTES", 0)
    write_features(tmp_path, "a", np.ones((1, 4, 3, 3)), standardise=False)
    files, opened, threads, plain_open = FeatureFiles.in_folder(tmp_path, "a"), [], threading.active_count(), Path.open
    monkeypatch.setattr(Path, "open", lambda *arguments: opened.append(1) or plain_open(*arguments))
    stream = files.stream([0] * 100, CPU)
    next(stream)
    stream.close()
    assert (len(opened), threading.active_count()) == (WORKERS + 1, threads)


def test_a_file_that_is_cut_short_during_training_is_named(tmp_path):
    write_features(tmp_path, "a", np.ones((1, 4, 3, 3)), standardise=False)
    files = FeatureFiles.in_folder(tmp_path, "a")
    files.paths[0].write_bytes(files.paths[0].read_bytes()[:-1])
    with pytest.raises(UserError, match=r"a\.npy has been cut short"):
        files.read(0)


def test_clusters_are_the_same_from_processes_and_are_kept_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "BYTES_PER_PROCESS", 1)
    monkeypatch.setattr(clusters, "WORKERS", 2)
    rng = np.random.default_rng(0)
    write_features(tmp_path, "abc", [rng.normal(size=(4, 5, side)) for side in (5, 6, 7)], standardise=False)
    first = clusters.cluster_views(FeatureFiles.in_folder(tmp_path, "abc"), 6)
    np.save(tmp_path / "b.npy", rng.normal(size=(4, 5, 6)))
    files = FeatureFiles.in_folder(tmp_path, "abc")
    second = clusters.cluster_views(files, 6)
    assert [a is b for a, b in zip(first, second, strict=True)] == [True, False, True]
    for count, found in ((6, second), (3, clusters.cluster_views(files, 3))):
        torch.testing.assert_close(found, [clusters.cluster_features(files.read(view), count) for view in range(3)])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "photo b has no features"),
        (lambda path: path.write_bytes(path.read_bytes()[:140]), "Cannot read.*b.npy"),
        (lambda path: path.write_bytes(b""), "Cannot read.*b.npy"),
        (lambda path: np.save(path, np.array([{}])), "Cannot read.*b.npy"),
        (lambda path: np.save(path, np.ones((5, 3, 3))), "same channels"),
        (lambda path: np.save(path, np.full((4, 3, 3), np.nan)), "not finite"),
    ],
)
def test_a_bad_file_is_named(damage, message, tmp_path, monkeypatch):
    write_features(tmp_path, "ab", np.ones((2, 4, 3, 3)), standardise=False)
    damage(tmp_path / "b.npy")
    monkeypatch.setattr(feature_files, "KEPT_BYTES", 0)
    with pytest.raises(UserError, match=message):
        list(FeatureFiles.in_folder(tmp_path, "ab").stream([0, 1], CPU))


def test_standardising_centres_each_channel_over_the_capture(tmp_path):
    raw = np.random.default_rng(0).normal(size=(3, 4, 5, 6)) * 7 + np.arange(4)[:, None, None] * 30
    write_features(tmp_path, "abc", raw, standardise=True)
    found = torch.stack([FeatureFiles.in_folder(tmp_path, "abc").read(index) for index in range(3)])
    assert found.mean(dim=(0, 1, 2)).abs().max() < 1e-3
    assert found.std().item() == pytest.approx(1, abs=0.01)
