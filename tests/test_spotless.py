from dataclasses import replace

import numpy as np
import pytest
import torch
from interruptions import DiesAfter
from scipy import ndimage
from synthetic import blob_capture, held_out_psnr, revealing_features, small_step
from torch.nn import functional

from viewaudit.resume import ResumeFile
from viewaudit.splatting import densification
from viewaudit.splatting.adam import Adam
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import Plugin, loss_gradient, train
from viewaudit.spotless.appearance import Appearance
from viewaudit.spotless.clusters import cluster_features, cluster_vote
from viewaudit.spotless.masks import warm_up
from viewaudit.spotless.recipes import METHODS, build_plugins, named_recipe
from viewaudit.spotless.residuals import ResidualHistogram, robust_filter

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def capture():
    return blob_capture()


@pytest.fixture(scope="module")
def features(capture, tmp_path_factory):
    return revealing_features(capture, tmp_path_factory.mktemp("features"))


def trained(capture, features, recipe, resume=None, watchers=()):
    plugins = [*build_plugins(recipe, len(capture.train), features, 0), *watchers]
    return train(capture, recipe.splat, plugins, resume=resume, device=CPU)


class Watcher(Plugin):
    def __init__(self, read):
        super().__init__()
        self.read, self.seen = read, []

    def before_backward(self, step):
        self.seen.append(self.read(step.gaussians.params).item())


@pytest.mark.parametrize("seed", range(3))
def test_robust_filter_matches_a_convolution(seed):
    residuals = torch.rand(13, 17, generator=torch.Generator().manual_seed(seed))
    small = residuals.numpy() < 0.5
    expected = small | (ndimage.convolve(small.astype(int), np.ones((3, 3)), mode="constant") >= 5)
    assert np.array_equal(robust_filter(residuals, torch.tensor(0.5)), expected)


def test_histogram_quantiles_match_numpys_weighted_ones():
    old, new = (
        torch.rand(2, 100, 100, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 0.2])[:, None, None]
    )
    histogram, shares = ResidualHistogram(1000, discount=0.5), torch.tensor([0.5, 0.7, 0.9])
    assert histogram.quantiles(shares).tolist() == [1, 1, 1]
    histogram.update(old)
    histogram.update(new)
    expected = np.quantile(
        torch.cat([old, new]).flatten(), shares, weights=np.repeat([0.5, 1], 10_000), method="inverted_cdf"
    )
    np.testing.assert_allclose(histogram.quantiles(shares), expected + 5e-4, atol=6e-4)


def test_an_exact_fit_does_not_empty_the_mask():
    histogram, residuals = ResidualHistogram(10_000, 0.95), torch.zeros(8, 8)
    histogram.update(residuals)
    assert robust_filter(residuals, histogram.quantiles(torch.tensor([0.7]))[0]).all()


def test_warm_up_has_the_known_values():
    assert [warm_up(step, 3e-4) for step in (500, 3000, 15_000)] == pytest.approx([0.905, 0.549, 0.050], abs=5e-4)
    assert warm_up(500, 3e-3) == pytest.approx(0.367, abs=5e-4)


def test_clusters_are_connected_and_vote_by_strict_majority():
    stripes = torch.tensor([0.0, 0, 0, 9, 9, 9, 0, 0, 0]).expand(6, 9)[..., None]
    labels = cluster_features(stripes, 3)
    assert len({*labels[0, [0, 3, 6]].tolist()}) == 3  # the outer stripes are alike, but do not touch
    inliers = torch.zeros(12, 18)
    inliers[:7, :6] = inliers[:6, 6:12] = True
    assert cluster_vote(labels, inliers).float().mean(dim=0).tolist() == [1] * 6 + [0] * 12


def test_the_l1_gradient_is_autograds(capture):
    step = small_step(capture)
    error = step.error.clone().requires_grad_()
    (step.weights[..., None] * error.abs()).mean().backward()
    torch.testing.assert_close(loss_gradient(step), error.grad)


def test_the_default_loss_is_torchs_smooth_l1_over_the_kept_pixels(capture):
    step, recipe = small_step(capture), SplatRecipe(huber_knee=0.5, mean_over_inliers=True)
    error = step.error.clone().requires_grad_()
    losses = functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=0.5)
    losses[step.weights.bool()].mean().backward()
    torch.testing.assert_close(loss_gradient(step, recipe), error.grad)


def test_adam_is_torchs():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).view(2, 3)) for _ in range(2))
    own, library = Adam([ours], 0.1, 1e-15), torch.optim.Adam([theirs], 0.1, eps=1e-15)
    for gradient in torch.randn(20, 3, 2, generator=torch.Generator().manual_seed(0)):
        ours.grad, theirs.grad = gradient.T, gradient.T.contiguous()
        own.update()
        library.step()
    torch.testing.assert_close(ours, theirs)


def test_without_the_histogram_each_photo_is_judged_by_its_own_quantile():
    recipe = named_recipe("paper", "robust-filter", 100)
    pooled, alone = (
        build_plugins(replace(recipe, mask=replace(recipe.mask, histogram_discount=discount)), 1, None, 0)[0]
        for discount in (0.95, None)
    )
    calm, crowded = torch.linspace(0, 0.1, 400).view(20, 20), torch.linspace(0, 1, 400).view(20, 20)
    for mask in (pooled, alone):
        mask.histogram.update(calm)
    assert pooled.thresholds(crowded)[0].item() == pytest.approx(0.07, abs=0.005)
    assert alone.thresholds(crowded)[0].item() == pytest.approx(0.7, abs=0.005)


def test_only_the_free_appearance_can_paint_in_a_distractor(capture, features):
    recipe = named_recipe("paper", "3dgs", 300)
    fixed = replace(recipe.splat, grow_gradient=np.inf)  # or floaters would do the painting
    errors = {
        kind: trained(capture, features, replace(recipe, splat=fixed, appearance=kind)).errors[-24:].mean()
        for kind in ("glo", "free")
    }
    assert errors["free"] < 0.8 * errors["glo"], errors


def test_a_black_backdrop_is_not_filled_in_for_the_random_background(capture):
    inner = np.abs(capture.points).max(axis=1) < 0.5
    alone = replace(capture, points=capture.points[inner], point_colours=capture.point_colours[inner])
    truth = Gaussians.from_capture(alone, 0, 0, CPU)
    truth.params["opacities"].data.fill_(2)
    alone = replace(alone, train=[replace(view, image=truth.picture(view)) for view in capture.train])
    recipe = named_recipe("default", "3dgs", 30).splat
    for own, same in (
        (alone, True),
        (replace(capture, train=[replace(v, image=v.image | 64) for v in capture.train]), False),
    ):
        errors = [train(own, replace(recipe, random_background=on), device=CPU).errors for on in (True, False)]
        assert torch.equal(*errors) == same


def test_a_shorter_run_scales_its_schedule():
    full, short = SplatRecipe(), SplatRecipe(steps=3000)
    assert [step for step in range(30_000) if full.refines(step)] == list(range(600, 15_000, 100))
    assert [step for step in range(3000) if short.resets_opacity(step)] == [300, 600, 900, 1200]
    assert [short.degree(step) for step in (99, 100, 2999)] == [0, 1, 3]
    assert full.rates(15_000, 2.0)["means"] == pytest.approx(1.6e-4 * 2 * 0.1)


def test_refinement_clones_small_splits_large_and_prunes_faded(capture):
    gaussians = Gaussians.from_capture(
        replace(capture, points=capture.points[:4], point_colours=np.ones((4, 3))), 0, 0, CPU
    )
    sizes = torch.tensor([0.005, 0.05, 0.02, 0.03])
    gaussians.params["scales"].data[:] = (sizes * gaussians.scene_scale).log()[:, None]
    gaussians.params["opacities"].data[3] = -9
    gaussians.stats = {"pull": torch.tensor([1.0, 1, 1e-4, 0]), "seen": torch.ones(4)}
    densification.refine(gaussians, SplatRecipe(), 600, seed=0)
    found = (gaussians.params["scales"][:, 0].exp() / gaussians.scene_scale).sort().values
    assert found.tolist() == pytest.approx([0.005, 0.005, 0.02, 0.05 / 1.6, 0.05 / 1.6])


def test_the_baselines_opacity_reset_and_the_masked_methods_sh_reset_really_fire(capture, features):
    opacity = Watcher(lambda params: params["opacities"].sigmoid().max())
    trained(capture, features, named_recipe("released", "3dgs", 150), watchers=[opacity])
    assert opacity.seen[15] > 0.1
    assert opacity.seen[16] == pytest.approx(0.01)
    harmonics = Watcher(lambda params: params["shN"].abs().max())
    trained(capture, features, named_recipe("paper", "robust-filter", 150), watchers=[harmonics])
    assert harmonics.seen[40] > 0.005
    assert harmonics.seen[41] == pytest.approx(0.001)


def test_appearance_is_a_gain_and_an_offset_on_the_colour(capture):
    torch.manual_seed(0)
    appearance, coefficients = Appearance(3), torch.randn(5, 4, 3)
    assert torch.equal(appearance.recolour(coefficients, None, 1), coefficients)
    torch.nn.init.normal_(appearance.network[-1].weight)
    each = torch.stack([appearance.recolour(coefficients, None, view) for view in range(3)])
    torch.testing.assert_close(appearance.recolour(coefficients, None, None), each.mean(dim=0))
    gains = each[1, :, 1:] / coefficients[:, 1:]
    torch.testing.assert_close(gains, gains[:1, :1].expand_as(gains))


def test_every_mask_beats_plain_training_on_a_cluttered_capture(capture, features):
    scores = {
        m: held_out_psnr(trained(capture, features, named_recipe("default", m, 400)).gaussians, capture)
        for m in METHODS
    }
    assert min(scores[method] for method in list(METHODS)[1:]) > scores["3dgs"] + 1, scores


def test_the_default_rule_masks_almost_nothing_on_a_clean_capture_where_a_quantile_must():
    residuals = 0.02 * torch.randn(48, 48, generator=torch.Generator().manual_seed(0)).abs()
    masked = {}
    for name in ("default", "paper"):
        mask = build_plugins(named_recipe(name, "robust-filter", 100), 1, None, 0)[0]
        mask.histogram.update(residuals)
        masked[name] = (residuals >= mask.thresholds(residuals)[0]).float().mean()
    assert masked["default"] < 0.03 < 0.25 < masked["paper"]


@pytest.mark.parametrize("backdrop_residual", [0, 1 / 765])
def test_a_flat_backdrop_does_not_make_the_default_rule_mask_the_object(backdrop_residual):
    residuals = torch.full((48, 48), float(backdrop_residual))
    residuals[:16] = 0.01 * torch.randn(16, 48, 3, generator=torch.Generator().manual_seed(0)).abs().mean(dim=-1)
    mask = build_plugins(named_recipe("default", "robust-filter", 100), 1, None, 0)[0]
    mask.histogram.update(residuals)
    assert mask.inlier_probability(0, residuals)[:16].mean() > 0.99


@pytest.mark.parametrize(("name", "method"), [("paper", "sls-mlp"), ("released", "sls-agg"), ("default", "sls-mlp")])
def test_a_resumed_training_equals_an_unbroken_one(name, method, capture, features, tmp_path):
    recipe = named_recipe(name, method, 100, ubp=True)
    whole = trained(capture, features, recipe)
    with pytest.raises(KeyboardInterrupt):
        trained(capture, features, recipe, DiesAfter(tmp_path / "state", 21))
    resumed = trained(capture, features, recipe, ResumeFile(tmp_path / "state"))
    assert torch.equal(whole.errors, resumed.errors)
    torch.testing.assert_close(whole.gaussians.params, resumed.gaussians.params, atol=0, rtol=0)


def test_the_ply_holds_the_stored_values_and_one_nan_costs_one_gaussian(capture, tmp_path):
    gaussians = Gaussians.from_capture(capture, 1, 0, CPU)
    gaussians.params["opacities"].data[0] = torch.nan
    gaussians.params["shN"].data[1, 2, 1] = 7
    gaussians.write_ply(tmp_path / "splats.ply")
    header, body = (tmp_path / "splats.ply").read_bytes().split(b"end_header\n")
    names = [line.split()[-1] for line in header.decode().splitlines() if line.startswith("property")]
    rows = np.frombuffer(body, [(name, "<f4") for name in names])
    np.testing.assert_allclose(rows["x"], capture.points[1:, 0], atol=1e-6)
    assert rows["f_rest_17"][0] == 7  # channel-major: green's third coefficient
    assert rows["opacity"][0] == pytest.approx(np.log(0.1 / 0.9))
