import numpy as np
import pytest
import torch
from torch.nn import functional

from viewaudit.spotless.classifier import CLASSIFIERS, LABEL_LOSSES, PatchClassifier, PixelClassifier
from viewaudit.spotless.lipschitz import LIPSCHITZ_TERMS
from viewaudit.spotless.upsampling import _rectified_sum, rectified_sum


def test_the_classifier_equals_the_released_one_that_upsamples_first():
    torch.manual_seed(0)
    classifier, features, (height, width) = PixelClassifier(1280), torch.randn(5, 6, 1280), (17, 23)
    upsampled = functional.interpolate(features.permute(2, 0, 1)[None], (height, width), mode="bilinear")[0]
    y, x = (np.pi * axis[..., None] / axis.max() * 2.0 ** np.arange(20) for axis in np.indices((height, width)))
    code = torch.tensor(np.concatenate([np.sin(y), np.cos(y), np.sin(x), np.cos(x)], axis=-1)).float()
    expected = classifier.second(classifier.first(torch.cat([upsampled.permute(1, 2, 0), code], dim=-1)).relu())
    results = classifier(features, height, width), expected[..., 0]
    gradients = [torch.autograd.grad(logits.sin().mean(), list(classifier.parameters())) for logits in results]
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)
    assert sum(parameter.numel() for parameter in classifier.parameters()) == 21_793


@pytest.mark.parametrize(("coarse", "fine"), [(1, 1), (1, 5), (4, 4), (5, 17), (50, 21)])
def test_the_kernel_equals_the_plain_path_that_cuda_takes(coarse, fine):
    torch.manual_seed(coarse)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((coarse, 16, 19), (fine, 16), (16,))]
    results = rectified_sum(*inputs), _rectified_sum(*inputs)
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(r.sin().sum(), inputs) for r in results), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("name", LABEL_LOSSES)
def test_each_label_gradient_is_that_of_its_loss(name):
    torch.manual_seed(0)
    logits, residuals = torch.randn(50, requires_grad=True), torch.rand(50)
    probability, sure, possible = logits.sigmoid(), (residuals < 0.3).float(), (residuals < 0.7).float()
    losses = {
        "hinge": ((sure - probability).relu() + (probability - possible).relu()).mean(),
        "cross-entropy": functional.binary_cross_entropy_with_logits(logits, sure, (sure == possible).float()),
    }
    losses[name].backward()
    torch.testing.assert_close(LABEL_LOSSES[name](probability.detach(), sure, possible), logits.grad)


def test_the_cnn_has_about_the_published_size_and_sees_its_neighbours():
    torch.manual_seed(0)
    assert sum(parameter.numel() for parameter in PatchClassifier(1280).parameters()) == pytest.approx(30_000, rel=0.1)
    reach = {}
    for name, kind in CLASSIFIERS.items():
        features = torch.randn(9, 9, 4, requires_grad=True)
        kind(4)(features, 9, 9)[4, 4].backward()
        reach[name] = features.grad.any(dim=-1).sum()
    assert reach == {"mlp": 1, "cnn": 49}


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("term", LIPSCHITZ_TERMS)
def test_every_lipschitz_term_is_live(kind, term):
    torch.manual_seed(0)
    classifier = CLASSIFIERS[kind](8, term)
    optimizer, before = torch.optim.Adam(classifier.parameters(), 1e-2), classifier.lipschitz_term().item()
    for _ in range(40):
        optimizer.zero_grad()
        classifier.lipschitz_term().backward()
        optimizer.step()
    assert classifier.lipschitz_term() < 0.9 * before


@pytest.mark.parametrize("term", ["rows", "learned"])
def test_the_true_bounds_bound_the_networks_slope(term):
    torch.manual_seed(0)
    classifier, features = PixelClassifier(400, term), torch.randn(6, 6, 400, requires_grad=True)
    for name, parameter in classifier.named_parameters():
        if name.endswith("raw_bound"):
            parameter.data.fill_(-1)  # far below the weights' own row sums
    classifier(features, 6, 6).sum().backward()
    assert 0.03 * classifier.lipschitz_term() < features.grad.abs().sum(dim=-1).max() <= classifier.lipschitz_term()
