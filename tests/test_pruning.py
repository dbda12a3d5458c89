from dataclasses import replace

import numpy as np
import pytest
import torch
from synthetic import blob_capture, small_step

from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import train
from viewaudit.spotless.pruning import UTILISATIONS, PruningRecipe, SharePruning, pruning_plugin

NO_GROWTH = SplatRecipe(steps=120, opacity_reset_every=None, grow_gradient=np.inf)  # or it would fill the gaps


@pytest.fixture(scope="module")
def capture():
    return blob_capture()


@pytest.mark.parametrize("quantity", UTILISATIONS)
def test_utilisation_matches_brute_force_exactly_and_by_probe(quantity, capture):
    step = small_step(capture)
    by = step.info["opacities" if quantity == "opacity" else "means2d"]
    rows = [torch.autograd.grad(v, by, retain_graph=True)[0][0] for v in step.rendered.flatten()]
    jacobian = torch.stack(rows).view(48, 3, len(step.gaussians), -1) * step.weights.view(48, 1, 1, 1)
    relative_size = 48 / (504 * 378)
    if quantity == "image":
        expected = jacobian.square().sum(dim=(0, 1, 3)) / 48 * relative_size
    elif quantity == "opacity":
        expected = jacobian.square().sum(dim=(0, 1, 3)) / 48 * by[0].detach().square()
    else:
        per_pixel = (jacobian * step.error.sign().view(48, 3, 1, 1)).sum(dim=1) / (3 * 48)
        expected = per_pixel.square().sum(dim=(0, 2)) * relative_size**2
    utilisation = UTILISATIONS[quantity]
    probes = torch.stack([utilisation(step, exact=False) for _ in range(1500)]).mean(dim=0)
    assert (utilisation(step, exact=True) - expected).norm() < 1e-3 * expected.norm()
    assert (probes - expected).norm() < 0.06 * expected.norm()


@pytest.mark.parametrize("quantity", UTILISATIONS)
def test_a_threshold_means_the_same_at_another_resolution(quantity, capture):
    small, large = (UTILISATIONS[quantity](small_step(capture, "cpu", side, side), exact=True) for side in (96, 384))
    assert (small - large).norm() < 0.15 * large.norm()


def test_opacity_utilisation_is_what_removing_a_gaussian_changes(capture):
    step = small_step(capture, "cpu", 48, 48)
    step.weights = None
    utilisation = UTILISATIONS["opacity"](step, exact=True)
    for index in utilisation.topk(3).indices:
        logits = step.gaussians.params["opacities"].data
        before, logits[index] = logits[index].item(), -20
        change = step.gaussians.render(capture.train[0])[0] - step.rendered
        logits[index] = before
        assert change.square().sum(dim=-1).mean().item() == pytest.approx(utilisation[index].item(), rel=0.01)


def count_after(capture, rule):
    return len(train(capture, NO_GROWTH, [pruning_plugin(rule, NO_GROWTH)], device=torch.device("cpu")).gaussians)


def test_pruning_harder_leaves_fewer_gaussians(capture):
    counts = [count_after(capture, PruningRecipe(threshold=threshold)) for threshold in (0, 3e-7, 1e-6)]
    assert counts[0] > counts[1] > counts[2] > 0


def test_a_share_goes_once(capture):
    whole, pruned = (count_after(capture, PruningRecipe("opacity", share=share)) for share in (0, 0.6))
    assert 0.38 < pruned / whole < 0.55


def test_our_rule_spares_what_few_views_or_none_saw():
    stats = {"utilisation": torch.tensor([0.0, 2, 10, 300]), "seen": torch.tensor([0.0, 1, 100, 100])}
    rule = SharePruning(replace(PruningRecipe(), share=0.34), NO_GROWTH)
    assert rule.unused(stats).tolist() == [False, False, True, False]
