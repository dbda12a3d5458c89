import numpy as np
import pytest
import scipy.linalg
import torch
import torchvision
from skimage import data
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torchmetrics.image.fid import _compute_fid
from torchmetrics.image.kid import poly_mmd

from viewaudit import auditor
from viewaudit.errors import UserError
from viewaudit.metrics import features
from viewaudit.metrics.frechet import frechet_distance, kernel_distance

PHOTO = data.astronaut()
CROPS = np.stack([PHOTO[50 * index :, 40 * index :][:96, :128] for index in range(8)])
LAYERS = "64", "192", "768", "2048"


def test_frechet_distance_matches_the_matrix_square_root():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)), rng.normal(1, 2, (150, 6))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert frechet_distance(first, second) == pytest.approx(expected)
    assert frechet_distance(first[:4], first[:4]) == pytest.approx(0, abs=1e-9)


def test_with_fewer_images_than_features_it_is_torchmetrics_and_has_the_known_bias():
    sets = torch.randn(2, 20, 64, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    expected = _compute_fid(*(moment for own in sets for moment in (own.mean(0), own.T.cov())))
    assert frechet_distance(*sets.numpy()) == pytest.approx(expected.item(), rel=1e-5)
    assert frechet_distance(*np.random.default_rng(0).normal(size=(2, 320, 2048))) == pytest.approx(2750, rel=0.01)


def test_the_kernel_distance_is_torchmetrics():
    first, second = np.random.default_rng(0).normal([[[0]], [[0.3]]], size=(2, 60, 8))
    whole = poly_mmd(torch.tensor(first), torch.tensor(second)).item()
    assert kernel_distance(first, second) == pytest.approx(whole)
    assert kernel_distance(first, second, subsets=400, size=30) == pytest.approx(whole, rel=0.1)


def calibrated(network):
    """Random weights whose activations neither die nor explode."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network.train()(torch.tensor(CROPS[:2]).permute(0, 3, 1, 2) / 128 - 1)
    return network.eval()


@pytest.fixture(scope="module")
def fid_weights(tmp_path_factory):
    torch.manual_seed(0)
    network = calibrated(torchvision.models.Inception3(1008, aux_logits=False, init_weights=False).eval())
    torch.save(network.state_dict(), path := tmp_path_factory.mktemp("inception") / "weights.pth")
    return path


def test_fid_at_all_four_layers_is_torch_fidelitys_on_random_weights(fid_weights, monkeypatch):
    monkeypatch.setattr(features, "checkpoint_file", lambda _: fid_weights)
    library = FeatureExtractorInceptionV3("inception", list(LAYERS), str(fid_weights))
    theirs = [own.double().numpy() for own in library(torch.tensor(CROPS).permute(0, 3, 1, 2))]
    scores = auditor.score(CROPS[:4], CROPS[4:], "torch-fidelity", "fid-64,fid-192,fid-768,fid,kid", brief=True)
    expected = [frechet_distance(own[:4], own[4:]) for own in theirs] + [kernel_distance(*np.split(theirs[-1], 2))]
    assert [score.value for score in scores] == pytest.approx(expected, rel=1e-4)
    assert [score.metric for score in scores] == ["fid-64", "fid-192", "fid-768", "fid", "kid"]


def test_a_small_set_gets_its_count_floor_and_a_warning_of_shared_images():
    (score,) = auditor.score([CROPS[0], *CROPS[1:, ::-1]], CROPS, metrics="frechet-vgg-64")
    assert "8 images for 64 features, so biased upward" in score.note
    assert "1 predictions are the same as a reference" in score.note
    assert (score.n, score.floor_of) == (8, "real against real, 4 images each")
    assert score.floor > 0


@pytest.mark.usefixtures("no_networks")
def test_without_inception_the_rest_still_runs_and_fid_alone_is_an_error():
    psnr, fid = auditor.score(CROPS[:4], CROPS[4:], metrics="psnr,fid")
    assert (psnr.n, fid.value, "VIEWAUDIT_NETWORKS" in fid.note) == (4, None, True)
    with pytest.raises(UserError, match="VIEWAUDIT_NETWORKS"):
        auditor.score(CROPS[:4], CROPS[4:], metrics="fid")
