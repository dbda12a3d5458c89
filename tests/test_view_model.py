import copy
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from diffusers import DDIMScheduler
from diffusers.models.attention_processor import AttnProcessor
from interruptions import DiesAfter

from viewaudit.data.views import ObjectViews, training_views
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import CameraBand
from viewaudit.resume import ResumeFile
from viewaudit.zero123 import load_model, schedule, shipped
from viewaudit.zero123.checkpoints import SHIPPED, model_config, save_model
from viewaudit.zero123.codecs import PixelCodec
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.model import ViewModel, add_camera_control, kept_conditions, raw_pose_vectors
from viewaudit.zero123.muon import Muon
from viewaudit.zero123.training import TrainingConfig, draw_batch, fetcher, train

TINY = ModelConfig(image_size=16, widths=(16, 32), transformer_depth=1, encoder_widths=(8, 16), token_size=16)
KEEP, DROP = torch.ones(2, dtype=torch.bool), torch.zeros(2, dtype=torch.bool)


def tiny_model(**changes):
    torch.manual_seed(0)
    model = ViewModel(replace(TINY, **changes))
    torch.nn.init.normal_(model.unet.conv_out.weight, std=0.02)
    torch.nn.init.constant_(model.unet.conv_out.bias, -1)
    return model


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr("viewaudit.zero123.model.mixed_precision", lambda _: nullcontext())


@pytest.fixture
def inputs():
    torch.manual_seed(1)
    return torch.rand(2, 3, 16, 16), torch.rand(2, 3), torch.randn(2, 48, 4, 4), torch.tensor([100, 900])


def test_the_papers_schedule_has_the_known_values():
    found = schedule.stable_diffusion_alpha_bars()[[0, 1, 500, 961, 999]].tolist()
    assert found == pytest.approx([0.99915, 0.998296, 0.276333, 0.0072817, 0.0046601], rel=1e-5)


def test_the_codec_is_lossless_and_white_is_zero():
    codec, images = PixelCodec(), torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(codec.decode(codec.encode(images)), images)
    assert not codec.encode(torch.ones(1, 3, 8, 8)).any()


def test_sampling_is_diffusers_ddim_with_guidance(inputs, float32):
    model, (sources, moves, noise, _) = tiny_model(), inputs
    betas = 1 - model.alpha_bars / torch.cat([torch.ones(1), model.alpha_bars[:-1]])
    scheduler = DDIMScheduler(
        trained_betas=betas.numpy(), prediction_type="sample", clip_sample=False, timestep_spacing="trailing"
    )
    scheduler.set_timesteps(4)
    noisy = torch.randn(noise.shape, generator=torch.Generator().manual_seed(7))
    for timestep in scheduler.timesteps:
        kept, dropped = (
            model.predict(noisy, timestep, model.condition(model.read(sources), moves, k, k)) for k in (KEEP, DROP)
        )
        noisy = scheduler.step((dropped + 3 * (kept - dropped)).clamp(-2, 0), timestep, noisy).prev_sample
    found = model.generate(sources, moves, seed=7, steps=4, guidance=3)
    torch.testing.assert_close(found, model.codec.decode(noisy), atol=1e-4, rtol=0)


def test_the_one_token_shortcut_equals_real_cross_attention(inputs, float32):
    model, (sources, moves, noise, timesteps) = tiny_model(), inputs
    condition = model.condition(model.read(sources), moves, KEEP, KEEP)
    short = model.predict(noise, timesteps, condition)
    model.unet.set_attn_processor(AttnProcessor())
    torch.testing.assert_close(short, model.predict(noise, timesteps, condition), atol=1e-5, rtol=0)


def test_condition_dropout_has_the_papers_three_bands():
    embedding, latent = kept_conditions((torch.arange(1000) + 0.5) / 1000)
    assert embedding.tolist() == [False] * 100 + [True] * 900
    assert latent.tolist() == [True] * 50 + [False] * 100 + [True] * 850


def test_each_branch_carries_the_source_and_dropping_both_leaves_only_the_pose(inputs):
    model, (sources, moves, noise, timesteps) = tiny_model(), inputs

    def estimate(sources, moves, *keep):
        return model.predict(noise, timesteps, model.condition(model.read(sources), moves, *keep))

    for keep, blind in [((KEEP, DROP), False), ((DROP, KEEP), False), ((DROP, DROP), True)]:
        assert torch.equal(estimate(sources, moves, *keep), estimate(1 - sources, moves, *keep)) == blind
        assert not torch.equal(estimate(sources, moves, *keep), estimate(sources, -moves, *keep))


def test_each_ablation_takes_away_what_it_names(inputs):
    sources, moves, *_ = inputs
    for branch, blind in {"embedding_branch": [True, False], "latent_branch": [False, True]}.items():
        model = tiny_model(**{branch: False})
        conditions = (model.condition(model.read(own), moves, KEEP, KEEP) for own in (sources, 1 - sources))
        assert list(map(torch.equal, *conditions)) == blind
    raw = raw_pose_vectors(torch.tensor([[0.1, 5.0, 0.2]]))
    assert raw[0].tolist() == pytest.approx([0.1, 5 - 2 * torch.pi, 0, 0.2])
    for zero in (False, True):
        model = tiny_model(zero_token=zero)
        token, latent = model.guidance_conditions(model.read(sources), moves)
        assert [own.any().item() for own in (token[:2], latent[:2], token[2:], latent[2:])] == [1, 1, not zero, 0]


def test_adding_camera_control_changes_nothing_but_the_pose_columns(inputs, float32):
    base, (sources, moves, noise, timesteps) = tiny_model(posed=False), inputs
    model = add_camera_control(base)
    model.projection.weight.data[:, -4:] = 0
    estimates = [
        own.predict(noise, timesteps, own.condition(own.read(sources), moves, KEEP, KEEP)) for own in (base, model)
    ]
    torch.testing.assert_close(*estimates, atol=1e-5, rtol=0)


def test_training_pairs_are_two_views_of_one_object_and_the_move_is_target_minus_source():
    codes = 10 * torch.arange(5)[:, None] + torch.arange(3)
    images, orbits = (
        codes[..., None, None, None].expand(5, 3, 16, 16, 3).byte(),
        codes[..., None].expand(5, 3, 3).float(),
    )
    fetch = fetcher(ObjectViews(images.numpy(), orbits.numpy()), "cpu")
    sources, targets, moves, *_ = draw_batch(tiny_model(), fetch, (5, 3), 200, torch.Generator().manual_seed(0))
    torch.testing.assert_close(255 * (targets - sources)[:, :, 0, 0], moves, atol=1e-4, rtol=0)
    assert set(moves.flatten().tolist()) == {-2, -1, 1, 2}


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_follows_torchs_own(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.zeros(shape)) for _ in range(2))
    optimisers = (
        Muon([ours], torch.tensor(0.1), 0.5),
        torch.optim.Muon([theirs], 0.1, 0.5, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in torch.randn(4, *shape):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


def test_training_lowers_the_loss_and_resumes_bit_for_bit(tmp_path):
    data, model, config = training_views(6, 3, 16, CameraBand()), tiny_model(), TrainingConfig(16, 8, rate=4e-2)
    whole, losses = train(copy.deepcopy(model), data, config)
    with pytest.raises(KeyboardInterrupt):
        train(copy.deepcopy(model), data, config, DiesAfter(tmp_path / "state", 7))
    resumed, resumed_losses = train(tiny_model(), data, config, ResumeFile(tmp_path / "state"))
    assert losses[-4:].mean() < losses[:4].mean() / 2
    assert torch.equal(losses, resumed_losses)
    torch.testing.assert_close(whole.state_dict(), resumed.state_dict(), atol=0, rtol=0)


def test_a_saved_model_loads_and_its_seed_fixes_the_sample(inputs, tmp_path):
    model, (sources, moves, *_) = tiny_model(cameras=CameraBand((0, 10), (2, 3))), inputs
    save_model(model, tmp_path / "model.safetensors", {})
    loaded = load_model(tmp_path / "model.safetensors", "cpu")
    assert loaded.config == model.config
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=1e-4, rtol=1e-3)
    assert torch.equal(loaded.generate(sources, moves, seed=3), loaded.generate(sources, moves, seed=3))
    assert not torch.equal(loaded.generate(sources, moves, seed=3), loaded.generate(sources, moves, seed=4))


def test_wrong_inputs_and_files_are_refused(inputs, tmp_path):
    model, (sources, moves, *_) = tiny_model(), inputs
    for arguments, message in [
        ((sources[..., :8], moves), r"\[B, 3, 16, 16\]"),
        ((255 * sources, moves), r"floats in \[0, 1\]"),
        ((sources, torch.tensor([[0, 90.0, 0]] * 2)), "look like degrees"),
    ]:
        with pytest.raises(UserError, match=message):
            model.generate(*arguments)
    for name in ("model.ckpt", "model.safetensors"):
        (tmp_path / name).write_bytes(b"not a model")
    for name, message in [
        ("smal", "Give 'small'"),
        (tmp_path / "model.safetensors", "not a model that viewaudit saved"),
        (tmp_path / "model.ckpt", "is damaged"),
        (tmp_path, "No model configuration"),
    ]:
        with pytest.raises(UserError, match=message):
            load_model(name)


def test_the_retraining_command_makes_checkpoints_like_the_shipped_ones(tmp_path):
    shipped.main([str(tmp_path), "--objects", "2", "--base-steps", "1", "--steps", "1", "--batch-size", "2"])
    for name, path in SHIPPED.items():
        assert model_config(tmp_path / path.name) == model_config(name)
