"""The field's renderer, and the loss that each step of SJC follows."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from interruptions import DiesAfter
from released_layouts import save_folder, tiny_networks
from torch.nn import functional
from transformers import CLIPConfig, CLIPModel

from viewaudit.data.views import render_orbits
from viewaudit.geometry.cameras import orbit_centres, orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.shapes import box
from viewaudit.metrics.shape_pairs import score_meshes
from viewaudit.resume import ResumeFile
from viewaudit.zero123 import load_model, regularisers
from viewaudit.zero123.diet import ENCODERS, semantic_prior
from viewaudit.zero123.field import COLOURS, LATENTS, VoxelField
from viewaudit.zero123.fitting import (
    PAPER_SJC,
    Canvas,
    Known,
    SjcConfig,
    fit_field,
    nearby_orbits,
    released_orbits,
    step_loss,
)
from viewaudit.zero123.meshing import export_mesh
from viewaudit.zero123.pictures import to_tensor
from viewaudit.zero123.sjc import ScorePrior, canvas_of, recipe_for, reconstruct

ORBITS = orbit_from_degrees([20, -10, 90], [0, 100, 230], 1.8)
BOX = box((1, 0.5, 0.6)).painted((0.8, 0.3, 0.2))


def photos(*azimuths, size=64):
    orbits = orbit_from_degrees(25, azimuths, 1.9)
    return Known(to_tensor(render_orbits(BOX, orbits, size)), orbits)


def random_field(kind, resolution=8, seed=0):
    field = VoxelField(resolution, kind)
    field.grid.data = 3 * torch.randn(field.grid.shape, generator=torch.Generator().manual_seed(seed))
    return field


@pytest.fixture(scope="module")
def latent_model(tmp_path_factory):
    return load_model(save_folder(tiny_networks(), tmp_path_factory.mktemp("released") / "zero123"), "cpu")


def test_uniform_fog_follows_beer_lambert():
    centre = VoxelField(32).render(orbit_from_degrees(0, [0], 2), 3).alphas[0, 1, 1].item()
    assert centre == pytest.approx(1 - np.exp(-10 * np.log1p(np.exp(-3)) * 1.2), rel=1e-3)
    assert VoxelField(2, LATENTS).density(torch.zeros(())).item() == pytest.approx(0.3133, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_agrees_with_its_plain_twin(seed):
    field, results = random_field(COLOURS, 5 + 4 * seed, seed), []
    field.grid.data[0, : 2 * seed] = -20  # for skipping
    field.grid.data[0] += 4 * (seed - 1)  # and for stopping early
    for plain in (False, True):
        rendering, generator = field.render(ORBITS, 12, weights=plain)[:3], torch.Generator().manual_seed(0)
        loss = sum((part * torch.randn(part.shape, generator=generator)).sum() for part in rendering)
        results.append((*rendering, *torch.autograd.grad(loss, field.grid)))
    torch.testing.assert_close(*results, atol=5e-4, rtol=1e-4)


def test_a_latent_field_is_rendered_as_the_paper_does_it_ray_by_ray():
    field, background = random_field(LATENTS), torch.randn(4, 3, 3)
    field.log_gain.data.fill_(0.4)
    found = field.render(ORBITS[:1], 3, background)
    origin, directions = pixel_rays(orbit_viewmats(ORBITS[0]), pinhole(3, 3), 3, 3)
    for row, column in np.ndindex(3, 3):
        direction, light, latent, depth = directions[row, column], 1.0, torch.zeros(4), 0.0
        distance = np.minimum((-1 - origin) / (direction + 1e-20), (1 - origin) / (direction + 1e-20)).max()
        while np.abs(point := origin + distance * direction).max() <= 1 + 1e-9:
            where = torch.tensor(point[::-1].copy()).float().view(1, 1, 1, 1, 3)
            values = functional.grid_sample(field.grid[None], where, align_corners=False).flatten().detach()
            weight = light * (1 - np.exp(-functional.softplus(np.exp(0.4) * values[0] - 1).item() / 8))
            latent, depth, light = (
                latent + weight * (weight > 1e-4) * values[1:],
                depth + weight * distance,
                light - weight,
            )
            distance += 1 / 8  # half a cell
        expected = latent + light * background[:, row, column]
        torch.testing.assert_close(found.features[0, :, row, column], expected, atol=1e-4, rtol=0)
        assert found.depths[0, row, column].item() == pytest.approx(depth + 10 * light, abs=1e-4)


def test_a_saved_field_renders_the_same(tmp_path):
    field = random_field(LATENTS)
    field.log_gain.data.fill_(0.7)
    field.save(tmp_path / "field.npy")
    torch.testing.assert_close(VoxelField.load(tmp_path / "field.npy").render(ORBITS, 5), field.render(ORBITS, 5))


def test_the_released_cameras_stay_above_the_floor_and_the_near_view_is_near():
    orbits = released_orbits(np.random.default_rng(0), 20_000)
    assert np.degrees(orbits[:, 0].max()) == pytest.approx(106, abs=1)
    assert (orbits[:, 2].min(), orbits[:, 2].max()) == pytest.approx((1.8, 2.2), abs=1e-3)
    steps = orbit_centres(nearby_orbits(orbits, np.random.default_rng(1))) - orbit_centres(orbits)
    np.testing.assert_allclose(np.linalg.norm(steps, axis=1), 0.05)


@pytest.mark.parametrize(("step", "score", "emptiness"), [(1, "reduced variance", 0), (5, "plain", 1e4)])
def test_a_step_on_latents_has_the_gradient_of_the_papers_sum(step, score, emptiness, latent_model):
    model, field, known = latent_model, random_field(LATENTS), photos(40)
    config, canvas = replace(PAPER_SJC, steps=10, score=score, released_emptiness=emptiness), canvas_of(model)
    found = step_loss(field, known, ScorePrior(model, known, config), canvas, config, step)

    def smoothness(depths):
        return ((depths[:, 1:] - depths[:, :-1]).abs().mean() + (depths[..., 1:] - depths[..., :-1]).abs().mean()) / 2

    rng = np.random.default_rng([0, step])
    orbit = released_orbits(rng, 1)
    given, own, near = (field.render(at, 32, canvas.white) for at in (known.orbits, orbit, nearby_orbits(orbit, rng)))
    timestep, noise = int(rng.uniform(10, 970)), torch.tensor(rng.normal(size=(1, 4, 32, 32))).float()
    sigma = ((1 - model.alpha_bars[timestep]) / model.alpha_bars[timestep]).sqrt()
    with torch.no_grad():
        conditions = model.guidance_conditions(model.read(known.images), torch.tensor(orbit - known.orbits).float())
        noisy = (own.features + sigma * noise) / (1 + sigma**2).sqrt()
        kept, zero = model.predict(noisy.repeat(2, 1, 1, 1), timestep, conditions).chunk(2)
    expected = (own.features * (zero + 100 * (kept - zero) - noise * (score != "plain"))).sum()
    decoded = model.codec.vae.decode(given.features / 0.18215).sample
    expected += 1e4 * functional.mse_loss(decoded, 2 * known.images - 1) + 1e3 * smoothness(given.depths)
    expected += 1e4 * (functional.l1_loss(near.features, own.features) + functional.l1_loss(near.depths, own.depths))
    expected += 1e4 * smoothness(own.depths) * (step >= 5)
    if emptiness:  # a mean over the samples of all three views' longest ray
        steps = field.render(np.concatenate([known.orbits, orbit]), 32).weights.shape[-1]
        terms = -0.5 * own.weights * torch.log(1 + 10 * own.weights)
        expected += emptiness * (1 + 20 * step / 10) * terms.sum() / (32 * 32 * steps)
    for ours, theirs in zip(
        *(torch.autograd.grad(loss, field.parameters()) for loss in (found, expected)), strict=True
    ):
        assert (ours - theirs).norm() < 2e-3 * theirs.norm()


def test_sjcs_emptiness_clears_fog_and_the_released_one_thickens_it():
    field = VoxelField(8, LATENTS)
    slopes = [
        torch.autograd.grad(term(field.render(ORBITS, 8).weights), field.grid)[0][0].sum()
        for term in (regularisers.original_emptiness, regularisers.released_emptiness)
    ]
    assert slopes[0] > 0 > slopes[1]


def test_centre_depth_is_the_log_of_what_the_middle_has_over_the_border():
    alphas = functional.pad(torch.ones(1, 6, 6), (7,) * 4, value=0.25)
    rendering = VoxelField(2).render(ORBITS[:1], 20)._replace(alphas=alphas, depths=2 * alphas + 10 * (1 - alphas))
    assert regularisers.centre_depth(rendering).item() == pytest.approx(-np.log(2 - 0.5), abs=1e-5)


def test_sjc_on_latents_resumes_bit_for_bit_and_learns_its_gain(latent_model, tmp_path):
    config = replace(recipe_for(latent_model.config), steps=4, resolution=8)
    whole = reconstruct(latent_model, photos(40), config)
    with pytest.raises(KeyboardInterrupt):
        reconstruct(latent_model, photos(40), config, resume=DiesAfter(tmp_path / "state", 2))
    resumed = reconstruct(latent_model, photos(40), config, resume=ResumeFile(tmp_path / "state"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert (whole.grid.shape, whole.log_gain.item() != 0) == ((5, 8, 8, 8), True)


def test_the_prior_recovers_depth_that_the_input_view_alone_cannot():
    config = SjcConfig(steps=60)
    fields = reconstruct(load_model(), photos(40), config), fit_field(photos(40), None, Canvas(64), config)
    with_prior, alone = (score_meshes(export_mesh(field), BOX)["iou"] for field in fields)
    assert with_prior > max(0.65, alone + 0.2)


def test_each_random_view_is_judged_from_the_nearest_photo():
    model, both, wanted = load_model(device="cpu"), photos(0, 90), orbit_from_degrees(20, [80], 1.8)
    arguments = torch.zeros(1, 48, 16, 16), wanted, torch.tensor([900]), torch.randn(1, 48, 16, 16)
    found, far, near = (
        ScorePrior(model, own, SjcConfig()).denoised(*arguments) for own in (both, photos(0), photos(90))
    )
    assert (found - near).abs().mean() < 0.2 * (found - far).abs().mean()


def test_the_dietnerf_prior_pulls_other_views_towards_the_inputs_embedding():
    encoder, known, config = ENCODERS["dinov2"], photos(40), SjcConfig(steps=60, views_per_step=1)
    embed = encoder.load(*encoder.files(), torch.device("cpu"))
    fields = (fit_field(known, prior, Canvas(64), config) for prior in (semantic_prior(embed, known.images[0]), None))
    views = (Canvas(64).images(field, photos(130, 220, 310).orbits) for field in fields)
    pulled, alone = (functional.cosine_similarity(embed(own), embed(known.images)).mean() for own in views)
    assert pulled > alone + 0.05


@torch.no_grad()
def test_the_clip_encoder_is_the_image_tower_of_a_whole_clip(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    clip = CLIPModel(CLIPConfig(text_config=sizes, vision_config=sizes | {"image_size": 64}, projection_dim=8)).eval()
    clip.save_pretrained(tmp_path)
    embed = ENCODERS["clip"].load(tmp_path / "config.json", tmp_path / "model.safetensors", torch.device("cpu"))
    mean, deviation = torch.tensor([[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]])
    pixels = (photos(40).images - mean[:, None, None]) / deviation[:, None, None]
    expected = clip.visual_projection(clip.vision_model(pixels).pooler_output)
    torch.testing.assert_close(embed(photos(40).images), expected, atol=1e-4, rtol=0)
