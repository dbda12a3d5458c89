import math

import lpips
import numpy as np
import pytest
import scipy.linalg
import torch
import torchvision
from safetensors.torch import load_file
from scipy.spatial.distance import cdist
from skimage import data, metrics
from torchmetrics.functional import image as torchmetrics

from viewaudit.geometry.shapes import box, ellipsoid
from viewaudit.metrics.frechet import frechet_distance
from viewaudit.metrics.perceptual import Lpips, trunk_file
from viewaudit.metrics.pixels import SsimRule, ssim
from viewaudit.metrics.protocols import PROTOCOLS, prepare
from viewaudit.metrics.scoring import score_images
from viewaudit.metrics.shapes import SHAPE_PROTOCOLS, chamfer, score_meshes, volume_iou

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
    ],
)
def test_ssim_has_the_known_values(rule, expected):
    assert ssim(X, Y, rule) == pytest.approx(expected, abs=1e-6)


def test_the_scikit_image_protocol_is_scikit_image():
    pairs = photo_pairs()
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


def library_lpips(backbone, trunk):
    network = lpips.LPIPS(net=backbone, pnet_rand=True, verbose=False)
    network.net.load_state_dict({key: trunk["features." + key.split(".", 1)[1]] for key in network.net.state_dict()})
    return network


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_vgg_is_the_librarys_on_real_weights():
    pairs = [*photo_pairs(), (X, Y)]  # two sizes, so two batches
    network = library_lpips("vgg", load_file(trunk_file("vgg")))
    for protocol, scaled in {"viewaudit": True, "3dgs": False}.items():
        bits = PROTOCOLS[protocol].prediction_bits
        sides = [[batch([prepare(image, bits, "white", "blend")]) for image in pair] for pair in pairs]
        expected = [network(*pair, normalize=scaled).item() for pair in sides]
        assert score_images(pairs, [PROTOCOLS[protocol]], ["lpips"])[0].items == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_alex_is_the_librarys_on_a_random_trunk(tmp_path):
    torch.manual_seed(0)
    trunk = torchvision.models.alexnet().features.state_dict(prefix="features.")
    torch.save(trunk, tmp_path / "alexnet.pth")
    first, second = 2 * np.stack(photo_pairs(), axis=1) - 1
    expected = library_lpips("alex", trunk)(batch(first), batch(second)).flatten().tolist()
    assert Lpips("alex", tmp_path / "alexnet.pth")(first, second) == pytest.approx(expected, rel=1e-4)


def test_protocols_scored_together_equal_each_scored_alone():
    alpha = np.clip(ROW[..., :1] / 20 - 1, 0, 1)
    pairs = [(X * 0.999, np.concatenate([Y, alpha], axis=-1)), *photo_pairs()]
    together = score_images(pairs, list(PROTOCOLS.values()), ("psnr", "ssim"))
    assert [score.value for score in together] == [value for name in PROTOCOLS for value in values(pairs, name)]


def test_quantisation_and_alpha_rules():
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    for bits in ("round", "truncate"):
        assert np.array_equal((255 * prepare(levels, bits, "white", "blend")).round(), levels)
    pixel = np.array([[[10.7 / 255] * 3 + [0.5]]])
    found = [255 * prepare(pixel, bits, "white", "replace").item(0) for bits in ("none", "round", "truncate")]
    assert found == pytest.approx([10.7, 11, 10])
    assert 255 * prepare(pixel, "none", "white", "blend").item(0) == pytest.approx((10.7 + 255) / 2)


def test_identical_images_give_infinity_and_say_so():
    (score,) = score_images([(X, X), (X, Y)], metrics=["psnr"])
    assert score.items == [math.inf, pytest.approx(27.436707, abs=1e-5)]
    assert (score.value, score.note) == (math.inf, "1 of 2 pairs are identical")


def test_frechet_distance_matches_the_matrix_square_root():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)), rng.normal(1, 2, (150, 6))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert frechet_distance(first, second) == pytest.approx(expected)
    assert frechet_distance(first[:4], first[:4]) == pytest.approx(0, abs=1e-9)


def test_chamfer_has_the_hand_values_and_matches_brute_force():
    one, two = np.zeros((1, 3)), np.array([[0.1, 0, 0], [0, 0.3, 0]])
    found = chamfer(one, two), chamfer(one, two, halved=False), chamfer(one, two, squared=True, halved=False)
    assert found == pytest.approx((0.15, 0.30, 0.06))
    first, second = np.random.default_rng(0).random((2, 80, 3))
    distances = cdist(first, second)
    assert chamfer(first, second) == pytest.approx((distances.min(0).mean() + distances.min(1).mean()) / 2)


def test_cubes_offset_by_half_a_side_have_an_iou_of_one_third():
    assert volume_iou(box((1, 1, 1)), box((1, 1, 1)).moved((0.5, 0, 0)), 64, 1) == pytest.approx(1 / 3)


def test_shape_protocols_differ_in_what_they_forgive():
    ball = ellipsoid((0.5, 0.5, 0.5), sides=96)
    scores = {name: score_meshes(ball.scaled(0.8), ball, protocol) for name, protocol in SHAPE_PROTOCOLS.items()}
    assert scores["viewaudit"] == pytest.approx({"chamfer": 0.020, "iou": 1}, abs=1e-3)  # the sampling floor
    assert scores["eschernet"] == pytest.approx({"chamfer": 0, "iou": 1}, abs=1e-3)
    assert scores["syncdreamer"] == pytest.approx({"chamfer": 0.1, "iou": 0.8**3}, abs=0.02)
    assert scores["pytorch3d"] == pytest.approx({"chamfer": 2 * 0.1**2}, rel=0.02)
    assert scores["meshrcnn"] == pytest.approx({"chamfer": 2 * 1.0**2}, rel=0.02)
