"""Sampling and SJC on a real GPU: the default path against the plain one."""

import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from test_fast_views import MOVES, TINY_SJC, both_ways, distance, plainly, tiny_model
from test_sjc import ORBITS, photos, random_field

from viewaudit.cuda_graph import GraphedStep
from viewaudit.zero123 import load_model
from viewaudit.zero123.diet import semantic_prior
from viewaudit.zero123.field import LATENTS
from viewaudit.zero123.fitting import Canvas, Known, SjcConfig, fit_field, step_loss
from viewaudit.zero123.sjc import ScorePrior, canvas_of, reconstruct

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def known_views(size):
    images, orbits = photos(0, 120, size=size)
    return Known(images.cuda(), orbits)


def test_a_graph_takes_views_while_another_thread_pins_memory():
    table = torch.arange(48.0, device="cuda").view(8, 6)
    with ThreadPoolExecutor(1) as loader:

        def add(row, repeated):
            loader.submit(lambda: torch.empty(2**20 << step.calls).pin_memory()).result()
            return row + repeated

        step = GraphedStep(add)
        for row in table:
            assert torch.equal(step(row[::2], row[:1].expand(3)), row[::2] + row[0])
    assert step.graph is not None


def test_a_graph_outlives_many_others():
    def used(step):
        for _ in range(5):
            matrix = torch.randn(16, 4096, device="cuda")
            assert distance(step(matrix), matrix @ matrix.T) < 1e-3
        return step

    first = used(GraphedStep(lambda matrix: matrix @ matrix.T))
    for _ in range(40):
        used(GraphedStep(first.step))
    torch.cuda.empty_cache()
    used(first)


@pytest.mark.parametrize("make", [tiny_model, load_model])
def test_sampling_agrees_with_the_plain_path_whatever_changes(make):
    model = make().cuda()
    images = known_views(model.config.image_size).images

    def check(own, count=1, **options):
        found, expected = both_ways(lambda: own.generate(images[:count], MOVES[:count], steps=8, **options))
        assert (found - expected).abs().mean() < 2e-3
        return found.cpu()

    first = check(model)
    check(model, count=2, seed=1, guidance=4)
    model.unet.conv_out.weight.data.mul_(0.5)
    assert (check(model) - first).abs().mean() > 0.01
    model.config = replace(model.config, eta=0.5)
    check(copy.deepcopy(model))
    assert (check(model) - model.cpu().generate(images[:1].cpu(), MOVES[:1], steps=8)).abs().mean() < 0.02


def test_a_model_that_leaves_the_gpu_frees_its_copies():
    model = load_model(device="cpu")
    model.cuda().generate(torch.ones(1, 3, 64, 64), MOVES[:1])
    visiting = torch.cuda.memory_allocated()
    model.cpu()
    size = sum(weight.numel() for weight in model.parameters())
    assert visiting - torch.cuda.memory_allocated() >= 4 * size + 2 * model.unet.num_parameters()


def test_sjc_has_the_plain_gradient_at_every_step_and_never_waits():
    model, known, config = tiny_model().cuda(), known_views(16), replace(TINY_SJC, steps=10)

    def gradients(strict):
        prior, canvas = ScorePrior(model, known, config), canvas_of(model)
        for step in range(config.steps):
            field = random_field(LATENTS, seed=step).cuda()
            torch.cuda.set_sync_debug_mode("error" if strict and step > 4 else "default")
            try:
                step_loss(field, known, prior, canvas, config, step).backward()
            finally:
                torch.cuda.set_sync_debug_mode("default")
            yield field.grid.grad

    found = list(gradients(strict=True))
    with plainly():
        assert max(map(distance, found, gradients(strict=False))) < 0.05


@pytest.mark.parametrize("prior", ["small", "small-base", "semantic"])
def test_each_prior_reaches_the_plain_paths_field(prior):
    known, config = known_views(64), SjcConfig(steps=20, resolution=16)

    def fitted():
        if prior != "semantic":
            return reconstruct(load_model(prior), known, config)
        mean_colours = semantic_prior(lambda images: images.mean(dim=(2, 3)), known.images[0])
        return fit_field(known, mean_colours, Canvas(64), config)

    assert distance(*both_ways(lambda: 1 - Canvas(32).images(fitted(), ORBITS))) < 0.05


def test_the_papers_model_trains_in_bfloat16_on_float32_weights():
    model, images, types = tiny_model().cuda(), known_views(16).images, []
    model.unet.conv_out.register_forward_hook(lambda _module, _inputs, output: types.append(output.dtype))
    draws = torch.tensor([3, 700]), torch.randn(2, 2, 4, 8, 8), torch.rand(2)
    losses = both_ways(lambda: model.loss(images, images, *(own.cuda() for own in (MOVES, *draws))))
    losses[0].backward()
    assert types == [torch.bfloat16 if torch.cuda.get_device_capability() >= (8, 0) else torch.float32, torch.float32]
    assert (model.unet.conv_in.weight.grad.dtype, distance(*losses) < 0.02) == (torch.float32, True)
