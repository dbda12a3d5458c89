"""A GPU's path through sampling and SJC against the plain one, as far as a machine without a GPU can follow it."""

import copy
import gc
import pickle
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from interruptions import DiesAfter
from pretend_cuda import QuickFloat16, never_waiting, pretend_gpu
from test_sjc import ORBITS, photos, random_field

from viewaudit import devices
from viewaudit.cuda_graph import EAGER_CALLS, GraphedStep
from viewaudit.errors import UserError
from viewaudit.half_copies import KEPT_GRAPHS
from viewaudit.networks import hub_file
from viewaudit.resume import ResumeFile
from viewaudit.weight_files import load_strictly, standardised
from viewaudit.zero123 import diffusers_layout, load_model
from viewaudit.zero123.codecs import VaeCodec
from viewaudit.zero123.config import (
    PAPER_MODEL,
    ModelConfig,
    clip_vision,
    latent_model,
    stable_diffusion_unet,
    stable_diffusion_vae,
)
from viewaudit.zero123.field import COLOURS, LATENTS, VoxelField
from viewaudit.zero123.fitting import PAPER_SJC, Canvas, Known, SjcConfig, fit_field, squared_errors, step_loss
from viewaudit.zero123.half_decoder import WideGroupNorm, half_codec, replayed_errors
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.sjc import ScorePrior, canvas_of, reconstruct

TINY = latent_model(
    stable_diffusion_unet((32, 32), 1), stable_diffusion_vae((32, 32), 1), clip_vision(64, 1, 14, 28, 16), True, side=8
)
TINY_SJC = replace(PAPER_SJC, steps=7, resolution=8)
MOVES = torch.tensor([[0.1, 1.0, 0.0], [-0.3, -2.0, 0.2]])


def tiny_model(**changes):
    torch.manual_seed(0)
    model = ViewModel(replace(TINY, **changes))
    model.unet.conv_out.reset_parameters()
    return model


@pytest.fixture
def gpu(monkeypatch):
    """Its copies stay in float32, so that the least staleness shows."""
    return pretend_gpu(monkeypatch, torch.float32)


@pytest.fixture
def float16_gpu(monkeypatch):
    with QuickFloat16():
        yield pretend_gpu(monkeypatch)


@contextmanager
def plainly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIEWAUDIT_PLAIN", "1")
        yield


def both_ways(work):
    found = work()
    with plainly():
        return found, work()


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(
    ("name", "major", "float16", "bfloat16"),
    [("H100", 9, True, True), ("Tesla T4", 7, True, False), ("GTX 1660", 7, False, False), ("P100", 6, False, False)],
)
def test_reduced_precision_needs_the_hardware_and_yields_to_the_plain_path(name, major, float16, bfloat16, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name=name, major=major))
    monkeypatch.setattr(torch, "autocast", lambda *_, enabled, cache_enabled: enabled)
    device = torch.device("cuda")
    found = both_ways(lambda: (devices.has_fast_float16(device), devices.mixed_precision(device)))
    assert found == ((float16, bfloat16), (False, False))


@pytest.mark.parametrize("native", [True, False])
def test_a_cpu_uses_bfloat16_only_if_it_has_it(native, monkeypatch):
    def product():
        with devices.mixed_precision(torch.device("cpu")):
            return (torch.eye(2) @ torch.eye(2)).dtype

    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert both_ways(product) == (torch.bfloat16 if native else torch.float32, torch.float32)


def test_a_graph_follows_its_inputs_even_if_they_are_views_and_freezes_all_else(gpu):
    factor, table = [2], torch.arange(48.0).view(8, 6)
    step = GraphedStep(lambda row, repeated: factor[0] * row + repeated)
    for call in range(8):
        inputs = table[call, ::2], table[call, :1].expand(3)
        assert torch.equal(step(*inputs), 2 * inputs[0] + inputs[1])
        factor[0] += call >= EAGER_CALLS
    assert torch.equal(table.flatten(), torch.arange(48.0))
    for wrong in (torch.ones(1), torch.ones(3).double()):
        with pytest.raises(ValueError, match="This graph takes"):
            step(torch.ones(3), wrong)


def test_live_graphs_never_share_a_stream_and_those_left_without_run_eagerly(gpu):
    def used():
        step = GraphedStep(torch.neg)
        assert [step(torch.tensor(n)).item() for n in range(6)] == [0, -1, -2, -3, -4, -5]
        return step

    kept = [used()]
    for _ in range(40):
        used()
    assert (len(gpu.captures), gpu.captures.count(gpu.captures[0])) == (41, 1)
    kept += [used() for _ in range(40)]
    assert len(gpu.graphs) == 32


def test_one_graph_serves_every_seed_guidance_and_way_of_sampling(gpu):
    model, images = tiny_model(), photos(0, 90, size=16).images

    def check(count=1, **options):
        with torch.inference_mode(not gpu.captures):  # whoever comes first must not spoil it for the others
            views = both_ways(lambda: model.generate(images[:count], MOVES[:count], **{"steps": 4} | options))
        torch.testing.assert_close(*views, atol=1e-5, rtol=0)

    check(steps=8)
    check(seed=1, guidance=7)
    model.config = replace(model.config, eta=0, ddim_grid="trailing", zero_token=False)
    check()
    check(count=2, guidance=1)
    assert len(gpu.captures) == 1
    check(count=2)
    check()
    assert len(gpu.captures) == 2


def test_the_copies_follow_every_change_of_weights(gpu):
    model, views = tiny_model(), []

    def check(own):
        found, expected = both_ways(lambda: own.generate(photos(0, size=16).images, MOVES[:1], steps=5))
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
        views.append(found)

    check(model)
    model.unet.conv_in.weight.data.mul_(2)  # as a replayed optimiser does, this leaves no trace
    check(model)
    model.codec.vae.decoder.conv_out.bias = torch.nn.Parameter(torch.full((3,), 0.3))
    check(model)
    assert len(gpu.captures) == 1
    model.unet.conv_out = torch.nn.Conv2d(32, 4, 1)
    check(model)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.nn.init.normal_(twin.unet.conv_out.bias)
        check(twin)
    check(model)
    assert (torch.stack(views).diff(dim=0).abs().mean(dim=(1, 2, 3, 4)) > 1e-3).all()
    assert model.state_dict().keys() == tiny_model().state_dict().keys()


def test_graphs_are_few_and_leave_with_their_model_without_the_collectors_help(gpu):
    def sample(count):
        model.generate(torch.ones(count, 3, 16, 16), torch.zeros(count, 3), steps=5)

    model = tiny_model()
    gc.disable()
    try:
        for count in range(1, KEPT_GRAPHS + 2):
            sample(count)
        assert len(gpu.graphs) == KEPT_GRAPHS
        model.to("cpu")
        assert not gpu.graphs
        sample(1)
        assert len(gpu.graphs) == 1
        model = None
        assert not gpu.graphs
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", [COLOURS, LATENTS])
def test_dense_rendering_agrees_with_the_plain(kind, gpu):
    field = random_field(kind, 9)
    field.grid.data[0, :4] = -20  # for skipping

    def rendered():
        rendering, generator = field.render(ORBITS, 12, weights=True), torch.Generator().manual_seed(0)
        loss = sum((part * torch.randn(part.shape, generator=generator)).sum() for part in rendering)
        return *rendering, *torch.autograd.grad(loss, field.grid)

    torch.testing.assert_close(*both_ways(rendered), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("posed", [True, False])
def test_replayed_sjc_has_the_plain_loss_and_gradient_at_every_step(posed, gpu):
    model, known, config = tiny_model(posed=posed), photos(0, 120, size=16), replace(TINY_SJC, released_emptiness=1e4)

    def steps():
        prior, canvas = ScorePrior(model, known, config), canvas_of(model)
        for step in range(config.steps):
            field = random_field(LATENTS, seed=step)
            loss = step_loss(field, known, prior, canvas, config, step)
            yield loss, *torch.autograd.grad(loss, field.parameters())

    for found, expected in zip(*both_ways(lambda: list(steps())), strict=True):
        assert max(map(distance, found, expected)) < 1e-3
    assert len(gpu.captures) == 2


def test_replayed_sjc_resumes_bit_for_bit(float16_gpu, tmp_path):
    known = photos(40, size=16)
    whole = reconstruct(tiny_model(), known, TINY_SJC)
    with pytest.raises(KeyboardInterrupt):
        reconstruct(tiny_model(), known, TINY_SJC, resume=DiesAfter(tmp_path / "state", 4))
    resumed = reconstruct(tiny_model(), known, TINY_SJC, resume=ResumeFile(tmp_path / "state"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_the_small_model_samples_and_reconstructs_alike_in_float16(float16_gpu):
    model, known = load_model(device="cpu"), photos(40)
    found, expected = both_ways(lambda: model.generate(known.images, MOVES[:1]))
    assert 0 < (found - expected).abs().max() < 1 / 255
    config = SjcConfig(steps=6, resolution=16, views_per_step=1)
    fields = both_ways(lambda: reconstruct(model, known, config))
    assert distance(*(1 - Canvas(32).images(field, ORBITS) for field in fields)) < 0.01


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_wide_group_norm_is_torchs(layout):
    torch.manual_seed(0)
    norm, maps = torch.nn.GroupNorm(4, 12, eps=0.1), 3 * torch.randn(2, 12, 5, 7) + torch.randn(2, 12, 1, 1)
    norm.weight.data, norm.bias.data = torch.randn(2, 12)
    maps, gradient = (own.contiguous(memory_format=layout) for own in (maps, torch.randn_like(maps)))
    found, expected = (torch.autograd.functional.vjp(own, maps, gradient) for own in (WideGroupNorm(norm), norm))
    torch.testing.assert_close(found, expected, check_stride=True)


def test_the_real_decoders_gradient_survives_float16(float16_gpu):
    path = hub_file("stabilityai/sd-vae-ft-mse", "diffusion_pytorch_model.safetensors")
    codec, images = VaeCodec(PAPER_MODEL.vae), photos(40).images
    load_strictly(codec.vae, diffusers_layout.read_part(path), path)
    latents = codec.encode(images).requires_grad_()  # a good fit, where rounding matters most
    errors = replayed_errors(half_codec(codec), latents, images), squared_errors(codec.decode(latents), images)
    assert distance(*errors) < 0.01
    assert 0 < distance(*(torch.autograd.grad(own, latents)[0] for own in errors)) < 0.04


def test_an_overflow_is_reported_and_never_saved(float16_gpu, tmp_path):
    model, known = tiny_model(), photos(40, size=16)
    model.unet.conv_in.bias.data += 1e5
    with pytest.raises(UserError, match="VIEWAUDIT_PLAIN=1"):
        model.generate(known.images, MOVES[:1], steps=2)
    for resume in (None, ResumeFile(tmp_path / "state", every_seconds=0)):
        with pytest.raises(UserError, match="not finite"):
            reconstruct(model, known, replace(TINY_SJC, steps=1), resume=resume)
    assert not (tmp_path / "state").exists()
    with plainly():
        assert model.generate(known.images, MOVES[:1], steps=2).isfinite().all()


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: x.nonzero(),
        lambda x: x[[0, 1]],
        lambda x: x.new_tensor([1, 2]),
        lambda x: x[x > 0],
        lambda x: x[torch.arange(2)],
        lambda x: torch.ones(3).to(x.device),
    ],
)
def test_a_wait_for_the_device_would_be_noticed(wait):
    with pytest.raises(AssertionError), never_waiting():
        wait(torch.ones(3, device="meta"))


def test_standardising_can_be_captured(gpu):
    step = GraphedStep(lambda images: standardised(images, [(0.1, 0.2, 0.3), (0.5, 0.25, 2)]))
    for level in range(6):
        found = step(torch.full((1, 3, 1, 1), float(level))).flatten()
        np.testing.assert_allclose(found, (level - np.array([0.1, 0.2, 0.3])) / [0.5, 0.25, 2], rtol=1e-6)


def test_at_the_papers_size_the_host_never_waits_and_launches_little(monkeypatch):
    seen = pretend_gpu(monkeypatch)
    monkeypatch.setattr("viewaudit.zero123.fitting.require_no_overflow", lambda _: None)  # one wait, at the end
    field = VoxelField(100, LATENTS).to("meta")
    monkeypatch.setattr("viewaudit.zero123.fitting.VoxelField", lambda *_: field)  # and one at the start
    with torch.device("meta"):
        model, images, moves = ViewModel(PAPER_MODEL), torch.ones(1, 3, 256, 256), torch.ones(1, 3)
    known, counts = Known(images, ORBITS[:1]), []
    with never_waiting() as host:
        for _ in model.denoising(images, moves, torch.Generator(), 6, 3):
            counts.append(host.launches)
        sampling = counts[-1] - counts[-2]
        prior, canvas = ScorePrior(model, known, PAPER_SJC), canvas_of(model)
        fit_field(known, prior, canvas, replace(PAPER_SJC, steps=5), lambda *_: counts.append(host.launches))
    assert (len(seen.captures), sampling < 60, counts[-1] - counts[-2] < 350) == (2, True, True)


def test_a_field_of_colours_never_waits_either(gpu):
    with torch.device("meta"):
        model, images = ViewModel(ModelConfig()), torch.ones(1, 3, 64, 64)
    known, field = Known(images, ORBITS[:1]), VoxelField(32).to("meta")
    config = SjcConfig(near_view=1, depth_smoothness=1, original_emptiness=1, centre_depth=1)
    with never_waiting():
        step_loss(field, known, ScorePrior(model, known, config), canvas_of(model), config, 150).backward()
    assert field.grid.grad is not None


def test_the_benchmark_runs_both_paths(float16_gpu, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import gpu_views

    model = gpu_views.random_model(TINY, torch.device("cpu"))
    for ours, plain, difference in (gpu_views.view_figures(model, 3, 1), gpu_views.sjc_figures(model, TINY_SJC, 2)):
        assert (ours > 0, plain > 0, 0 < difference < 0.01) == (True, True, True)
    assert "2.0 ms against 9.0, 4.50 times faster (target 4)" in gpu_views.row(gpu_views.SJC, 2, 9, 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    gpu_views.main()
    assert capsys.readouterr().out.count("not measured: no GPU") == 2
