"""Each method on a GPU, against the same work on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from released_layouts import save_folder, tiny_networks
from synthetic import blob_capture, held_out_psnr, revealing_features, small_step

from viewaudit.data.views import training_views
from viewaudit.geometry.cameras import CameraBand
from viewaudit.resume import ResumeFile
from viewaudit.splatting import training as splatting
from viewaudit.spotless.pruning import UTILISATIONS
from viewaudit.spotless.recipes import build_plugins, named_recipe
from viewaudit.zero123 import load_model
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.fitting import Known, SjcConfig
from viewaudit.zero123.meshing import ExportRule, export_mesh
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.sjc import recipe_for, reconstruct
from viewaudit.zero123.training import PAPER_TRAINING, TrainingConfig, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = torch.device("cpu"), torch.device("cuda")


@pytest.mark.parametrize(
    ("name", "method", "ubp"),
    [
        ("released", "3dgs", False),
        ("released", "sls-agg", True),
        ("paper", "sls-mlp", True),
        ("default", "sls-mlp", True),
    ],
)
def test_splatting_reaches_the_same_quality(name, method, ubp, tmp_path):
    capture, recipe, scores = blob_capture(), named_recipe(name, method, 240, ubp), []
    for device in DEVICES:
        plugins = build_plugins(recipe, len(capture.train), revealing_features(capture, tmp_path), 0)
        gaussians = splatting.train(capture, recipe.splat, plugins, device=device).gaussians
        gaussians.write_ply(tmp_path / "splats.ply")
        scores.append(held_out_psnr(gaussians, capture))
    print(name, method, scores)
    assert scores[1] == pytest.approx(scores[0], abs=2)


@pytest.mark.parametrize("quantity", UTILISATIONS)
def test_gsplats_probe_averages_to_the_cpus_exact_utilisation(quantity):
    exact, probed = (small_step(blob_capture(), device) for device in DEVICES)
    expected = UTILISATIONS[quantity](exact, exact=True)
    found = torch.stack([UTILISATIONS[quantity](probed, exact=False) for _ in range(1500)]).mean(dim=0).cpu()
    assert (found - expected).norm() < 0.06 * expected.norm()


def test_a_trained_view_model_samples_and_reconstructs_alike(tmp_path):
    torch.manual_seed(0)
    data = training_views(8, 4, 32, CameraBand())
    model = ViewModel(ModelConfig(image_size=32, widths=(64, 64), transformer_depth=1)).cuda()
    average, losses = train(model, data, TrainingConfig(60, 16), ResumeFile(tmp_path / "state", every_seconds=0.5))
    assert losses[-10:].mean() < losses[:10].mean() / 2

    image, views, sizes = torch.from_numpy(data.images[0, 0]).permute(2, 0, 1) / 255, [], []
    for device in DEVICES:
        views.append(average.to(device).generate(image[None], torch.tensor([[0.1, 1.0, 0.0]])))
        field = reconstruct(average, Known(image[None], data.orbits[0, :1]), SjcConfig(steps=20, resolution=16))
        sizes.append(np.ptp(export_mesh(field, ExportRule(2, relative=True)).vertices, axis=0))
    assert (views[0] - views[1]).abs().mean() < 0.02
    assert sizes[1] == pytest.approx(sizes[0], abs=0.1)


def test_a_latent_model_trains_samples_and_reconstructs_alike(tmp_path):
    folder, data = save_folder(tiny_networks(), tmp_path / "zero123"), training_views(4, 3, 64, CameraBand())
    known, views, grids = (
        Known(torch.from_numpy(data.images[0, :1]).permute(0, 3, 1, 2) / 255, data.orbits[0, :1]),
        [],
        [],
    )
    for device in DEVICES:
        model = load_model(folder, device)
        views.append(model.generate(known.images, torch.tensor([[0.1, 1.0, 0.0]]), steps=4))
        grids.append(reconstruct(model, known, replace(recipe_for(model.config), steps=3, resolution=8)).grid.cpu())
    assert (views[0] - views[1]).abs().mean() < 0.02
    assert (grids[0] - grids[1]).abs().mean() < 0.02
    _, losses = train(model, data, replace(PAPER_TRAINING, steps=60, batch_size=8, rate=1e-3))
    assert losses[-10:].mean() < losses[:10].mean()
