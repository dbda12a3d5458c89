"""A tiny capture that Gaussians can fit exactly, with square distractors and features that reveal them."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import torch

from viewaudit.data.captures import DISTRACTOR, Capture, View
from viewaudit.data.images import to_uint8
from viewaudit.geometry.cameras import CameraBand, orbit_viewmats, pinhole
from viewaudit.splatting.camera import Camera
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.recipe import FULL_STEPS
from viewaudit.splatting.training import Step, recoloured
from viewaudit.spotless.appearance import APPEARANCES
from viewaudit.spotless.features import FeatureFiles, write_features
from viewaudit.spotless.recipes import named_recipe

SIDE, CELL = 48, 4
VIEWS = 6  # of the `blobs` fixture
MASKS = [
    *((name, method, {}) for name in ("paper", "released") for method in ("robust-filter", "sls-agg", "sls-mlp")),
    ("default", "sls-mlp", {}),
    ("paper", "sls-mlp", {"classifier": "cnn", "lipschitz": "learned", "histogram_discount": None}),
]


def blob_capture(views=24):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (400, 3)) * (1.6, 1.6, 0.15)
    blank = np.zeros((SIDE, SIDE, 3), np.uint8)
    viewmats = orbit_viewmats(CameraBand((45, 75), (2, 2.4)).sample(rng, views + 4))
    cameras = [View(f"{index:02}", blank, viewmat, pinhole(SIDE, SIDE)) for index, viewmat in enumerate(viewmats)]
    capture = Capture(cameras, [], [], points, 0.5 + 0.3 * np.sin(points @ rng.normal(0, 3, (3, 3))), "by position")
    truth = Gaussians.from_capture(capture, 0, 0, torch.device("cpu"))
    truth.params["opacities"].data.fill_(2)
    clean = [replace(view, image=to_uint8(truth.render(view)[0].detach().numpy())) for view in cameras]

    def cluttered(view):
        top, left = CELL * rng.integers(0, 7, 2)
        image, mask = view.image.copy(), np.zeros((SIDE, SIDE), np.uint8)
        image[top : top + 24, left : left + 24] = 255 * rng.integers(0, 2, 3)
        mask[top : top + 24, left : left + 24] = DISTRACTOR
        return replace(view, image=image, truth=mask)

    return replace(capture, train=[cluttered(view) for view in clean[4:]], test=clean[:4], clean=clean[4:])


def revealing_features(capture, folder):
    rng, names = np.random.default_rng(0), [view.name for view in capture.train]
    signals = (np.where(view.truth[::CELL, ::CELL] == DISTRACTOR, 1.0, -1.0) for view in capture.train)
    write_features(folder, names, (own + rng.normal(0, 0.3, (32, *own.shape)) for own in signals), standardise=False)
    return FeatureFiles.in_folder(folder, names)


def with_sizes(capture, sizes):
    """The training photos, cropped to each height and width in turn."""
    views = [replace(view, image=view.image[:h, :w].copy()) for view, (h, w) in zip(capture.train, cycle(sizes))]
    return replace(capture, train=views)


def steady_recipe(name, method, steps, ubp=False, **mask):
    """Every step is an ordinary one: it keeps the sums for refinement, and none comes."""
    recipe = named_recipe(name, method, steps, ubp)
    splat = replace(recipe.splat, densify_start_at=10**6, densify_stop_at=FULL_STEPS, opacity_reset_every=None)
    return replace(recipe, splat=splat, mask=replace(recipe.mask, **mask))


def tinted_gaussians(capture, appearance, device="cpu"):
    """Gaussians with colours of degree 3, and an appearance model that changes them."""
    torch.manual_seed(0)
    gaussians = Gaussians.from_capture(capture, 3, 0, torch.device(device))
    plugin = APPEARANCES[appearance](len(capture.train)).to(device)
    for parameter in (gaussians.params["shN"], *plugin.parameters()):
        parameter.data.copy_(0.2 * torch.randn(parameter.shape))
    gaussians.params["scales"].data[:, 0] += 0.5  # or their rotations would have no gradient
    return gaussians, plugin


def image_and_gradients(gaussians, plugin, view):
    camera = Camera.of(view, gaussians.device)
    image, _ = gaussians.render(camera, recoloured(gaussians, [plugin], 1, camera=camera))
    gradients = torch.autograd.grad(image.square().sum(), [*gaussians.params.values(), *plugin.parameters()])
    return [tensor.detach().cpu() for tensor in (image, *gradients)]


def small_step(capture, device="cpu", width=8, height=6):
    """One step on a reduced view, with a random error and mask."""
    view = capture.train[0]
    blank = np.zeros((height, width, 3), np.uint8)
    view = replace(view, image=blank, K=np.diag([width / SIDE, height / SIDE, 1]) @ view.K)
    gaussians = Gaussians.from_capture(capture, 0, 0, torch.device(device))
    rendered, info = gaussians.render(view)
    generator = torch.Generator().manual_seed(0)
    error = torch.randn(height, width, 3, generator=generator).to(device)
    weights = (torch.rand(height, width, generator=generator) < 0.7).float().to(device)
    return Step(0, 0, gaussians, rendered, error, info, torch.Generator(device).manual_seed(1), weights)


@torch.no_grad()
def held_out_psnr(gaussians, capture):
    errors = [(gaussians.render(view)[0].clamp(0, 1).cpu().numpy() - view.image / 255) ** 2 for view in capture.test]
    return -10 * np.log10(np.mean(errors))
