import math
import tracemalloc

import lpips
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from skimage import data, metrics
from sklearn.preprocessing import PolynomialFeatures
from torchmetrics.functional import image as torchmetrics

from viewaudit import auditor
from viewaudit.data.images import to_float
from viewaudit.errors import UserError
from viewaudit.metrics import perceptual
from viewaudit.metrics.colour_fit import fitted
from viewaudit.metrics.image_choices import ImageProtocol
from viewaudit.metrics.perceptual import Lpips, trunk_file
from viewaudit.metrics.pixels import SsimRule, ssim
from viewaudit.metrics.preparation import flattened, quantised
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.metrics.scoring import score_images

ROW, COLUMN, CHANNEL = np.indices((64, 64, 3))
LEVELS = 64 + (3 * ROW + 5 * COLUMN + 40 * CHANNEL) % 128
X, Y = LEVELS / 255, (LEVELS + (CHANNEL + 1) * ((ROW * COLUMN + CHANNEL) % 17 - 8)) / 255


def photo_pairs(count=3):
    rng, photo = np.random.default_rng(0), data.astronaut()[::4, ::4] / 255
    crops = [0.1 + 0.7 * photo[10 * index :][:50, :70] for index in range(count)]
    return [
        ((crop + rng.normal(0, 0.02 * (1 + index), crop.shape)).clip(0, 1), crop) for index, crop in enumerate(crops)
    ]


def values(pairs, protocol, names=("psnr", "ssim")):
    return [score.value for score in score_images(pairs, [PROTOCOLS[protocol]], names)]


def batch(images):
    return torch.tensor(np.stack(images)).permute(0, 3, 1, 2).float()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (SsimRule(), 0.777114),
        (SsimRule(sample_covariance=True), 0.776827),
        (SsimRule(border="zero"), 0.818641),
        (SsimRule(border="reflect"), 0.775729),
        (SsimRule(border="reflect", data_range=None), 0.754684),
        (SsimRule("uniform", sample_covariance=True), 0.837337),
        (SsimRule("uniform", sample_covariance=True, data_range=2), 0.877535),
        (SsimRule("uniform", sample_covariance=True, data_range=255), 0.999964),
        (SsimRule(data_range=2, values=(-1, 1)), 0.763335),
    ],
)
def test_ssim_has_the_known_values(rule, expected):
    assert ssim(X, Y, rule) == pytest.approx(expected, abs=1e-6)


def overshooting_pairs():
    white = np.ones((30, 30, 3))
    white[10:20] = 0.3
    return [*photo_pairs(), (white + np.random.default_rng(0).normal(0, 0.03, white.shape), white)]


def test_the_scikit_image_protocol_is_scikit_image():
    pairs = overshooting_pairs()
    psnr = np.mean([metrics.peak_signal_noise_ratio(b, a, data_range=1) for a, b in pairs])
    similarity = np.mean([metrics.structural_similarity(b, a, data_range=1, channel_axis=2) for a, b in pairs])
    assert values(pairs, "scikit-image") == pytest.approx([psnr, similarity], abs=1e-5)


def test_the_torchmetrics_and_gsplat_protocols_are_torchmetrics():
    pairs = photo_pairs()
    first, second = map(batch, zip(*pairs, strict=True))
    each = [
        torchmetrics.structural_similarity_index_measure(a[None], b[None]) for a, b in zip(first, second, strict=True)
    ]
    pooled = torchmetrics.peak_signal_noise_ratio(first, second, 1.0)
    assert values(pairs, "torchmetrics") == pytest.approx([pooled.item(), np.mean(each)], abs=1e-5)
    per_image = torchmetrics.peak_signal_noise_ratio(first, second, 1.0, dim=(1, 2, 3))
    fixed_range = torchmetrics.structural_similarity_index_measure(first, second, data_range=1.0)
    assert values(pairs, "gsplat") == pytest.approx([per_image.item(), fixed_range.item()], abs=1e-5)


def test_torchmetrics_does_not_clamp_and_its_old_psnr_counted_the_range_from_zero():
    pair = overshooting_pairs()[-1]
    first, second = (batch([own]) for own in pair)
    expected = torchmetrics.peak_signal_noise_ratio(first, second, 1.0).item()
    for protocol in ("torchmetrics", "torchmetrics-old"):
        assert values([pair], protocol, ["psnr"]) == pytest.approx([expected], abs=1e-5)
    assert values([pair], "viewaudit", ["psnr"])[0] > expected + 1


def test_eschernet_scores_at_256_pixels():
    pair = data.astronaut(), np.roll(data.astronaut(), 1, axis=0)
    small = [np.asarray(Image.fromarray(own).resize((256, 256))) for own in pair]
    expected = metrics.peak_signal_noise_ratio(*small), metrics.structural_similarity(*small, channel_axis=2)
    assert values([pair], "eschernet") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("prediction", "reference", "message"),
    [
        (X, Y, "Put it in a list"),
        ([X, X], [Y], "as many predictions"),
        ([255 * X], [255 * Y], "from 0 to 1"),
        ([1.2 * X - 0.5], [1.2 * X - 0.5], "from 0 to 1"),
        ([X * np.nan], [Y], "not finite"),
        ([X.transpose(2, 0, 1)], [Y.transpose(2, 0, 1)], "must be an image"),
        ([0 * X + 128 / 255], [np.dstack([Y, ROW[..., 0] > 30])], "--background '#808080'"),
    ],
)
def test_arrays_whose_meaning_is_unclear_are_refused(prediction, reference, message):
    with pytest.raises(UserError, match=message):
        auditor.score(prediction, reference, metrics="psnr")


def library_lpips(backbone, trunk, **options):
    network = lpips.LPIPS(net=backbone, pnet_rand=True, verbose=False, **options)
    network.net.load_state_dict({key: trunk["features." + key.split(".", 1)[1]] for key in network.net.state_dict()})
    return network


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_vgg_is_the_librarys_on_real_weights():
    pairs = [*photo_pairs(), (X, Y)]  # two sizes, so two batches
    network = library_lpips("vgg", load_file(trunk_file("vgg")))
    for protocol, scaled in {"viewaudit": True, "3dgs": False}.items():
        bits = PROTOCOLS[protocol].prediction_bits
        sides = [[batch([to_float(quantised(to_float(image), bits))]) for image in pair] for pair in pairs]
        expected = [network(*pair, normalize=scaled).item() for pair in sides]
        (score,) = score_images(pairs, [PROTOCOLS[protocol]], ["lpips"])
        assert list(score.items.values()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_alex_is_the_librarys_on_a_random_trunk(tmp_path):
    torch.manual_seed(0)
    trunk = torchvision.models.alexnet().features.state_dict(prefix="features.")
    torch.save(trunk, tmp_path / "alexnet.pth")
    first, second = np.stack(photo_pairs(), axis=1)
    expected = library_lpips("alex", trunk)(batch(first), batch(second), normalize=True).flatten().tolist()
    assert Lpips("alex", tmp_path / "alexnet.pth")([first], second)[:, 0] == pytest.approx(expected, rel=1e-4)


def test_replaced_weights_are_loaded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(perceptual, "trunk_file", lambda _: tmp_path / "alexnet.pth")
    trunk, loaded = torchvision.models.AlexNet(1).features.state_dict(prefix="features."), []
    for _ in range(2):
        torch.save(trunk, tmp_path / "alexnet.pth")
        loaded += [perceptual.load_lpips("alex"), perceptual.load_lpips("alex")]
    assert [loaded.index(own) for own in loaded] == [0, 0, 2, 2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_version_0_0_is_the_librarys():
    first, second = np.stack(photo_pairs(), axis=1)
    network = library_lpips("vgg", load_file(trunk_file("vgg")), version="0.0")
    (score,) = auditor.score(first, second, metrics="lpips", lpips_heads="v0.0")
    assert score.value == pytest.approx(network(batch(first), batch(second), normalize=True).mean().item(), abs=1e-5)


def test_lpips_in_tiles_is_lpips_of_the_whole(monkeypatch):
    photo = data.astronaut()[None, :37]
    network, pair = perceptual.load_lpips("vgg"), ([photo[:, :, 3:]], photo[:, :, :-3])
    whole = network(*pair)
    monkeypatch.setattr(perceptual, "TILE", 128)
    assert len(list(perceptual._spans(509, True))) > 1
    assert network(*pair) == pytest.approx(whole, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_ssim_is_scikit_images_and_brute_forces_at_any_size_and_type(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 256, (2, *rng.integers(11, [40, 900]), 3), np.uint8)
    second[:, :8] = first[:, :8] = 255  # where float32 sums would lose the variance
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    for border, mode in {"valid": None, "zero": "constant", "reflect": "reflect"}.items():
        padded = [np.pad(own, [(5, 5), (5, 5), (0, 0)], mode) if mode else own for own in (first, second)]
        expected = metrics.structural_similarity(*padded, **options)
        assert ssim(first, second, SsimRule(border=border)) == pytest.approx(expected, abs=1e-9)
        assert ssim(first / 255, second, SsimRule(border=border)) == pytest.approx(expected, abs=1e-6)


def test_psnr_has_the_known_values():
    assert values([(X, Y)], "viewaudit", ["psnr"]) + values([(X, Y)], "3dgs-log", ["psnr"]) == pytest.approx(
        [27.436707, 28.849620], abs=1e-5
    )
    pairs = [(0 * X, 0 * X + error) for error in (0.1, 0.01)]
    assert values(pairs, "viewaudit", ["psnr"]) == pytest.approx([30])
    assert values(pairs, "torchmetrics", ["psnr"]) == pytest.approx([22.967], abs=1e-3)


def test_protocols_scored_together_equal_each_scored_alone():
    alpha = np.clip(ROW[..., :1] / 20 - 1, 0, 1)
    pairs = [(X * 0.999, np.concatenate([Y, alpha], axis=-1)), *overshooting_pairs(), (X, Y)]
    for score in score_images(pairs, list(PROTOCOLS.values()), ("psnr", "ssim"), "black"):
        (alone,) = score_images(pairs, [PROTOCOLS[score.protocol]], [score.metric], "black")
        assert alone.value == pytest.approx(score.value, abs=1e-12)


def test_quantisation_and_alpha_rules():
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    for bits in ("round", "truncate"):
        assert np.array_equal(quantised(to_float(levels), bits), levels)
    pixel = np.array([[[10.7 / 255] * 3 + [0.5]]], np.float32)
    found = [quantised(flattened(pixel, "white", "replace"), bits).item(0) for bits in ("none", "round", "truncate")]
    assert found == pytest.approx([10.7 / 255, 11, 10])
    assert 255 * flattened(pixel, "white", "blend").item(0) == pytest.approx((10.7 + 255) / 2)


def psnr(prediction, reference, **choices):
    return auditor.score([prediction], [reference], metrics="psnr", **choices)[0].value


def test_regions_have_their_closed_forms():
    reference = np.ones((40, 40, 3))
    reference[10:20, 20:] = 0.5  # an eighth of the frame
    prediction = np.where(reference < 1, 0.4, 1)
    gains = {"whole": 8, "zeroed": 8, "right half": 4, "object box": 1, "mask": 1}
    found = {region: psnr(prediction, reference, region=region) for region in gains}
    assert found == pytest.approx({region: 20 + 10 * np.log10(gain) for region, gain in gains.items()}, abs=1e-4)


def test_ranges_and_colour_fits_have_their_closed_forms():
    assert psnr(X, Y, values=(-1, 1)) == pytest.approx(27.436707 - 20 * np.log10(2), abs=1e-4)
    photo = photo_pairs()[0][1]
    assert psnr(0.8 * photo + 0.1, photo) < 35 < 90 < psnr(0.8 * photo + 0.1, photo, colour_fit="affine")


@pytest.mark.parametrize("quadratic", [False, True])
def test_the_colour_fit_is_repeated_least_squares_over_the_unsaturated_values(quadratic):
    reference = data.astronaut()[:61, 100:167] / 255
    prediction = (1.5 * reference**1.2 + np.random.default_rng(0).normal(0, 0.03, reference.shape)).clip(0, 1)
    colours, target = prediction.reshape(-1, 3), reference.reshape(-1, 3)
    usable = np.maximum(abs(colours - 0.5), abs(target - 0.5)) <= 127 / 255
    for _ in range(5):
        terms, used = (
            PolynomialFeatures(1 + quadratic).fit_transform(colours),
            usable & (abs(colours - 0.5) <= 127 / 255),
        )
        fits = [np.linalg.lstsq(terms[rows], own[rows])[0] for rows, own in zip(used.T, target.T, strict=True)]
        colours = (terms @ np.transpose(fits)).clip(0, 1)
    np.testing.assert_allclose(fitted(prediction, reference, quadratic).reshape(-1, 3), colours, atol=1e-8)


@pytest.mark.parametrize(("name", "pillows"), [("bicubic", Image.BICUBIC), ("lanczos", Image.LANCZOS)])
def test_references_are_resized_as_pillow_does(name, pillows):
    photo = data.astronaut()
    assert (
        psnr(np.asarray(Image.fromarray(photo).resize((64, 64), pillows)), photo, size="prediction", resize=name) > 55
    )


def test_identical_images_give_infinity_and_say_so():
    (score,) = score_images([(X, X), (X, Y)], metrics=["psnr"])
    assert score.items == {"0": math.inf, "1": pytest.approx(27.436707, abs=1e-5)}
    assert (score.value, score.note) == (math.inf, "1 of 2 pairs are identical, and the others average 27.4367")


def test_the_floor_is_the_score_of_a_blank_image():
    reference = np.pad(Y, [(8, 8), (8, 8), (0, 0)], constant_values=1)
    blank, floors = (auditor.score([own], [reference]) for own in (np.ones_like(reference), reference * 0.9))
    assert [own.floor for own in floors] == pytest.approx([own.value for own in blank], abs=1e-6)


def test_hashes_follow_the_inputs():
    first, again, other = (auditor.score([own], [Y], metrics="psnr")[0].inputs for own in (X, X.copy(), X[::-1]))
    assert first == again
    assert (first["references"], first["predictions"] == other["predictions"]) == (other["references"], False)


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        errors = 10 ** (-rng.normal(25, 2, 8) / 20)
        (score,) = auditor.score(errors[:, None, None] * np.ones((2, 5)), np.zeros((8, 2, 5)), metrics="psnr")
        covered += score.low < 25 < score.high
    assert 0.90 < covered / 300 < 0.99


def test_memory_does_not_grow_with_the_number_of_images():
    def peak(count):
        tracemalloc.start()
        score_images(((X + index / 1e4, Y) for index in range(count)), [ImageProtocol("ours")], ["psnr"], brief=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(600) - peak(100) < 0.05 * 500 * X.nbytes
