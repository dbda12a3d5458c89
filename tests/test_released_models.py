"""The paper's size: its files, its conditioning, its sampler and its optimiser, on tiny networks and the real VAE."""

import copy
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler
from released_layouts import TOKEN, checkpoint_weights, save_checkpoint, save_folder, tiny_networks
from torch.nn import functional

from viewaudit.data.views import training_views
from viewaudit.errors import UserError
from viewaudit.networks import hub_file
from viewaudit.weight_files import load_strictly
from viewaudit.zero123 import diffusers_layout, load_model
from viewaudit.zero123.checkpoints import model_config, model_file, model_label, save_model
from viewaudit.zero123.codecs import VaeCodec
from viewaudit.zero123.config import PAPER_MODEL
from viewaudit.zero123.model import ViewModel, add_camera_control
from viewaudit.zero123.pictures import to_tensor
from viewaudit.zero123.schedule import ddim_timesteps
from viewaudit.zero123.training import PAPER_TRAINING, draw_batch, fetcher, train

SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}


@pytest.fixture(scope="module")
def networks():
    return tiny_networks()


@pytest.fixture(scope="module")
def folder(networks, tmp_path_factory):
    return save_folder(networks, tmp_path_factory.mktemp("released") / "zero123")


@pytest.fixture
def request_():
    torch.manual_seed(1)
    return torch.rand(2, 3, 64, 64), torch.tensor([[0.5, 1.5, 0.2], [-0.3, -2.0, -0.4]])


def conditions_by_hand(networks, images, moves, keep_embedding=1):
    """The token [B, 1, D] and the source latent."""
    signed = 2 * images - 1
    resized = (functional.interpolate(signed, (28, 28), mode="bicubic", align_corners=True) + 1) / 2
    mean, deviation = torch.tensor([[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]])
    embedding = networks["image_encoder"]((resized - mean[:, None, None]) / deviation[:, None, None]).image_embeds
    pose = torch.stack([moves[:, 0], moves[:, 1].sin(), moves[:, 1].cos(), moves[:, 2]], dim=1)
    token = networks["cc_projection"](torch.cat([embedding * keep_embedding, pose], dim=1))
    return token[:, None], networks["vae"].encode(signed).latent_dist.mode()


def test_the_papers_networks_have_their_known_sizes():
    with torch.device("meta"):
        model = ViewModel(PAPER_MODEL)
    counts = [sum(weight.numel() for weight in part.parameters()) for part in (model.unet, model.codec, model.encoder)]
    assert counts == [859_532_484, 83_653_863, 303_966_208]
    assert (len(model.unet.state_dict()), model.projection.weight.shape) == (686, (768, 772))
    assert (model.config.image_size, model.latent_shape) == (256, (4, 32, 32))


def test_its_cameras_are_the_render_scripts():
    polar = PAPER_MODEL.cameras.sample(np.random.default_rng(0), 100_000)[:, 0]
    assert np.mean(np.abs(np.degrees(polar) - 90) > 60) == pytest.approx(0.087, abs=0.003)


@pytest.mark.parametrize(("asked", "run", "first"), [(50, 49, 961), (75, 76, 976), (100, 99, 981), (200, 199, 991)])
def test_the_released_ddim_grid_drops_its_top(asked, run, first):
    grid = ddim_timesteps(asked, "released")
    assert (len(grid), grid[0], grid[-1]) == (run, first, 1)


@torch.no_grad()
def test_sampling_is_the_released_demo_step_for_step(networks, folder, request_):
    (images, moves), generator = request_, torch.Generator().manual_seed(5)
    token, source = conditions_by_hand(networks, images, moves)
    scheduler = DDIMScheduler(**SCHEDULE, clip_sample=False, set_alpha_to_one=False, steps_offset=1)
    scheduler.set_timesteps(5)
    noisy = torch.randn(2, 4, 32, 32, generator=generator)
    for timestep in scheduler.timesteps[1:]:
        kept, zero = (
            networks["unet"](torch.cat([noisy, k * source], dim=1), timestep, k * token).sample for k in (1, 0)
        )
        noisy = scheduler.step(zero + 3 * (kept - zero), timestep, noisy, eta=1, generator=generator).prev_sample
    expected = ((networks["vae"].decode(noisy / 0.18215).sample + 1) / 2).clamp(0, 1)
    assert expected.std() > 0.05
    found = load_model(folder, "cpu").generate(images, moves, seed=5, steps=5)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


@torch.no_grad()
def test_the_loss_scales_a_sampled_target_and_not_the_source(networks, folder, request_):
    (sources, moves), targets = request_, torch.rand(2, 3, 64, 64)
    noise, timesteps = torch.randn(2, 2, 4, 32, 32), torch.tensor([3, 700])
    token, source = conditions_by_hand(networks, sources, moves, torch.tensor([[0], [1]]))
    posterior = networks["vae"].encode(2 * targets - 1).latent_dist
    clean = 0.18215 * (posterior.mean + posterior.std * noise[:, 1])
    noisy = DDPMScheduler(**SCHEDULE).add_noise(clean, noise[:, 0], timesteps)
    expected = functional.mse_loss(
        networks["unet"](torch.cat([noisy, source], 1), timesteps, token).sample, noise[:, 0]
    )
    found = load_model(folder, "cpu").loss(sources, targets, moves, timesteps, noise, torch.tensor([0.01, 0.5]))
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("posed", [True, False])
def test_every_layout_gives_the_same_model_with_the_averaged_unet(posed, tmp_path):
    networks = tiny_networks(posed)
    paths = [save_folder(networks, tmp_path / name, name == "safe") for name in ("safe", "bin")]
    paths.append(save_checkpoint(checkpoint_weights(networks), tmp_path / "105000.ckpt"))
    first, *others = (load_model(path, "cpu") for path in paths)
    torch.testing.assert_close(first.unet.state_dict(), networks["unet"].state_dict(), atol=0, rtol=0)
    images, moves = torch.rand(1, 3, *[64 if posed else 128] * 2), torch.rand(1, 3)
    expected = first.generate(images, moves, steps=2)
    for other in others:
        assert (other.config.posed, other.config.guidance) == (posed, 3 if posed else 7.5)
        torch.testing.assert_close(other.state_dict(), first.state_dict(), atol=0, rtol=0)
        torch.testing.assert_close(other.generate(images, moves, steps=2), expected, atol=1e-4, rtol=0)


def test_a_checkpoint_with_the_papers_686_names_loads(tmp_path):
    networks = tiny_networks(widths=(32, 64, 96, 96), layers=2)
    model = load_model(save_checkpoint(checkpoint_weights(networks), tmp_path / "deep.ckpt"), "cpu")
    assert (len(model.unet.state_dict()), model.config.image_size) == (686, 256)
    for loaded, name in ((model.unet, "unet"), (model.codec.vae, "vae")):
        torch.testing.assert_close(loaded.state_dict(), networks[name].state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("cc_projection.bias", None, "lacks the weight projection.bias"),
        ("cc_projection.bias", torch.zeros(3), "wrong shape for projection.bias"),
        ("model_ema.diffusion_modelout2bias", None, "lacks the averaged weight"),
        ("first_stage_model.decoder.up.1.upsample.conv.bias", None, "lacks the weight"),
        ("first_stage_model.loss.logvar", torch.zeros(1), "unexpected weight first_stage_model.loss.logvar"),
        ("cond_stage_model.model.visual.extra", torch.zeros(1), "unexpected weight"),
        ("cond_stage_model.model.visual.proj", None, "is not Zero-1-to-3"),
    ],
)
def test_a_checkpoint_is_loaded_strictly(key, value, message, networks, tmp_path):
    weights = {name: own for name, own in (checkpoint_weights(networks) | {key: value}).items() if own is not None}
    with pytest.raises(UserError, match=message):
        load_model(save_checkpoint(weights, tmp_path / "model.ckpt"))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"state_dict": {}, "extra": Maker()}, tmp_path / "model.ckpt")
    with pytest.raises(UserError, match="holds more than weights"):
        load_model(tmp_path / "model.ckpt")
    assert not (tmp_path / "made").exists()


def test_hub_names_are_found_among_the_users_networks_or_explained(networks, no_networks, monkeypatch, tmp_path):
    with pytest.raises(UserError, match="someone/zero123 is not on this machine"):
        load_model("someone/zero123")
    folder = save_folder(networks, tmp_path / "someone" / "zero123", safetensors=False)
    save_checkpoint(checkpoint_weights(networks), folder / "105000.ckpt")
    monkeypatch.setenv("VIEWAUDIT_NETWORKS", str(tmp_path))
    assert model_file("someone/zero123") == folder
    assert model_file("someone/zero123/105000.ckpt") == folder / "105000.ckpt"
    assert model_label(tmp_path / "models--someone--zero123" / "snapshots" / "0abc") == "someone/zero123"
    for name, message in [("someone/stable-zero123", "another pose vector"), ("weights/typo.ckpt", "No model")]:
        with pytest.raises(UserError, match=message):
            load_model(name)


def test_fine_tuning_is_adamw_at_two_rates_with_warm_up_and_an_average_of_the_unet_alone(tmp_path):
    model = add_camera_control(load_model(save_folder(tiny_networks(posed=False), tmp_path / "base"), "cpu"))
    assert (model.config.image_size, model.config.eta, model.config.guidance) == (64, 1, 3)
    assert torch.equal(model.projection.weight[:, :TOKEN], torch.eye(TOKEN))
    assert 0 < model.projection.weight[:, TOKEN:].abs().max() <= (TOKEN + 4) ** -0.5
    assert not model.unet.conv_in.weight[:, 4:].any()
    rates = [PAPER_TRAINING.rate_factor(step) for step in (0, 50, 100, 104_999)]
    assert rates == pytest.approx([1e-6, 0.5, 1, 1], rel=1e-5)

    data, config = (
        training_views(3, 3, 64, model.config.cameras),
        replace(PAPER_TRAINING, steps=3, batch_size=2, warm_up_steps=2),
    )
    start, plain = copy.deepcopy(model), copy.deepcopy(model)
    groups = [{"params": plain.unet.parameters(), "lr": 1e-4}, {"params": plain.projection.parameters(), "lr": 1e-3}]
    optimiser, shadow = torch.optim.AdamW(groups), plain.unet.conv_in.weight.detach().clone()
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimiser, config.rate_factor)
    for step in range(3):
        generator = torch.Generator().manual_seed(42 * 1_000_003 + step)
        plain.zero_grad()
        plain.loss(*draw_batch(plain, fetcher(data, "cpu"), data.counts, 2, generator)).backward()
        optimiser.step()
        warm_up.step()
        decay = (2 + step) / (11 + step)
        shadow = decay * shadow + (1 - decay) * plain.unet.conv_in.weight.detach()
    average, _ = train(model, data, config)
    torch.testing.assert_close(average.unet.conv_in.weight, shadow, atol=3e-6, rtol=0)
    torch.testing.assert_close(average.projection.weight, plain.projection.weight, atol=3e-5, rtol=0)
    for part in ("codec", "encoder"):
        torch.testing.assert_close(*(getattr(own, part).state_dict() for own in (average, start)), atol=0, rtol=0)

    save_model(average, tmp_path / "tuned.safetensors", {})
    assert model_config(tmp_path / "tuned.safetensors") == average.config
    torch.testing.assert_close(
        load_model(tmp_path / "tuned.safetensors", "cpu").state_dict(), average.state_dict(), atol=1e-3, rtol=1e-3
    )


@torch.no_grad()
def test_the_real_vae_loads_and_its_white_is_the_released_background():
    path, codec = (
        hub_file("stabilityai/sd-vae-ft-mse", "diffusion_pytorch_model.safetensors"),
        VaeCodec(PAPER_MODEL.vae),
    )
    load_strictly(codec.vae, diffusers_layout.read_part(path), path)
    image = to_tensor(training_views(1, 1, 128, PAPER_MODEL.cameras).images[0])
    latent = codec.encode(image)
    assert -10 * (codec.decode(latent) - image).square().mean().log10() > 27
    torch.testing.assert_close(codec.encode_source(image), latent / 0.18215)
    white = codec.encode(torch.ones(1, 3, 256, 256)).mean(dim=(0, 2, 3))
    np.testing.assert_allclose(white, [2.29, 1.45, 0.00, -1.18], atol=0.15)
