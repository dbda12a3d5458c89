"""The three ways to mask distractors, and the warm-up and sampling that they share."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from viewaudit.splatting.adam import Adam
from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import Plugin, Step
from viewaudit.spotless.classifier import CLASSIFIERS, LABEL_LOSSES
from viewaudit.spotless.clusters import cluster_features, cluster_vote
from viewaudit.spotless.features import FeatureFiles
from viewaudit.spotless.residuals import ResidualHistogram, colour_residuals, robust_filter


@dataclass(frozen=True)
class MaskRecipe:
    """The defaults are the paper's, and the released code's where the paper is silent."""

    inlier_share: float = 0.7  # RobustFilter and SLS-agg
    label_shares: tuple[float, float] = (0.5, 0.9)  # SLS-mlp: sure inliers below the first, outliers above the second
    # Ours: the three thresholds are those quantiles times these. Multiples of a low quantile mask no fixed share.
    threshold_factors: tuple[float, float, float] = (1.0, 1.0, 1.0)
    threshold_caps: tuple[float, float, float] = (1.0, 1.0, 1.0)  # ours: in a crowd, even a low quantile is large
    warm_up_rate: float | None = 3e-4  # β₁, for the full run. None: trust the mask from the first step
    sampled: bool = True  # False: use the probability as a weight
    histogram_bins: int = 1000
    histogram_discount: float | None = 0.95  # None: no pooling, so each photo is judged by its own quantiles
    histogram_stop_at: int | None = None
    clusters: int = 100
    classifier: str = "mlp"
    label_loss: str = "hinge"
    lipschitz: str = "entries"
    lipschitz_weight: float = 0.5
    classifier_rate: float = 1e-3


def warm_up(full_step: float, rate: float | None) -> float:
    """α: the chance that a pixel is trained on whatever the mask says. It falls from 1 in a staircase."""
    return 0.0 if rate is None else math.exp(-rate * math.floor((full_step + 1) / 1.5))


class RobustFilter(Plugin):
    """Masks by colour residual alone. The other two methods refine its verdict with features."""

    needs_features = False
    shares: Tensor
    factors: Tensor
    caps: Tensor

    def __init__(self, recipe: MaskRecipe, splat: SplatRecipe, features: FeatureFiles | None) -> None:
        super().__init__()
        self.recipe, self.splat, self._features = recipe, splat, features
        self.histogram = ResidualHistogram(recipe.histogram_bins, recipe.histogram_discount or 0)
        self.register_buffer("shares", torch.tensor([recipe.inlier_share, *recipe.label_shares]))
        self.register_buffer("factors", torch.tensor(recipe.threshold_factors))
        self.register_buffer("caps", torch.tensor(recipe.threshold_caps))

    def features(self, view: int) -> Tensor:
        assert self._features is not None
        return self._features.read(view, self.shares.device)

    def thresholds(self, residuals: Tensor) -> Tensor:
        """[3]: RobustFilter's, then SLS-mlp's strict and lenient ones."""
        if self.recipe.histogram_discount is None:
            self.histogram.update(residuals)
        multiplied = max(self.recipe.threshold_factors) > 1
        levels = self.histogram.typical_residuals if multiplied else self.histogram.quantiles
        return torch.minimum(levels(self.shares) * self.factors, self.caps)

    def inlier_probability(self, view: int, residuals: Tensor) -> Tensor:
        """M* [H, W]."""
        return robust_filter(residuals, self.thresholds(residuals)[0])

    def learn_and_predict(self, view: int, residuals: Tensor) -> Tensor:
        """M* during training, when a mask that has parameters also updates them."""
        return self.inlier_probability(view, residuals)

    def before_backward(self, step: Step) -> None:
        residuals = colour_residuals(step.error)
        alpha = warm_up(step.number * self.splat.shortening, self.recipe.warm_up_rate)
        step.weights = alpha + (1 - alpha) * self.learn_and_predict(step.view, residuals)
        if self.recipe.sampled:
            draws = torch.rand(residuals.shape, generator=step.generator, device=residuals.device)
            step.weights = draws.lt_(step.weights)
        stop = self.recipe.histogram_stop_at
        if stop is None or step.number < self.splat.scaled(stop):
            self.histogram.update(residuals)


class ClusterMask(RobustFilter):
    """SLS-agg: each cluster of features votes as one."""

    needs_features = True

    def __init__(self, recipe: MaskRecipe, splat: SplatRecipe, features: FeatureFiles) -> None:
        super().__init__(recipe, splat, features)
        self.labels: dict[int, Tensor] = {}

    def inlier_probability(self, view: int, residuals: Tensor) -> Tensor:
        if view not in self.labels:
            self.labels[view] = cluster_features(self.features(view), self.recipe.clusters).to(residuals.device)
        return cluster_vote(self.labels[view], super().inlier_probability(view, residuals))


class ClassifierMask(RobustFilter):
    """SLS-mlp: a small network learns, from all the photos, what distractors look like."""

    needs_features = True
    optimizer: Adam

    def __init__(self, recipe: MaskRecipe, splat: SplatRecipe, features: FeatureFiles) -> None:
        super().__init__(recipe, splat, features)
        self.classifier = CLASSIFIERS[recipe.classifier](features.read(0).shape[-1], recipe.lipschitz)
        rate = recipe.classifier_rate * splat.rate_boost(0.5)
        self.optimizer = Adam(self.classifier.parameters(), rate)

    def inlier_probability(self, view: int, residuals: Tensor) -> Tensor:
        return self.classifier(self.features(view), *residuals.shape).sigmoid()

    def learn_and_predict(self, view: int, residuals: Tensor) -> Tensor:
        logits = self.classifier(self.features(view), *residuals.shape)
        probability = logits.detach().sigmoid()
        labels = robust_filter(residuals, self.thresholds(residuals)[1:, None, None])
        logits.backward(LABEL_LOSSES[self.recipe.label_loss](probability, *labels))
        if self.recipe.lipschitz_weight:
            (self.recipe.lipschitz_weight * self.classifier.lipschitz_term()).backward()
        self.optimizer.update()
        return probability


MASKS: dict[str, Any] = {"robust-filter": RobustFilter, "sls-agg": ClusterMask, "sls-mlp": ClassifierMask}
