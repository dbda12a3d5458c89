"""The three ways to mask distractors, and the warm-up and sampling that they share."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from viewaudit.splatting.adam import Adam
from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import Plugin, Step
from viewaudit.spotless.classifier import CLASSIFIERS, LABEL_LOSSES
from viewaudit.spotless.clusters import cluster_views, cluster_vote
from viewaudit.spotless.features import FeatureFiles
from viewaudit.spotless.replay import replayed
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
        self.recipe, self.splat = recipe, splat
        self.histogram = ResidualHistogram(recipe.histogram_bins, recipe.histogram_discount or 0)
        self.register_buffer("shares", torch.tensor([recipe.inlier_share, *recipe.label_shares]))
        self.register_buffer("factors", torch.tensor(recipe.threshold_factors))
        self.register_buffer("caps", torch.tensor(recipe.threshold_caps))

    def evidence(self, views: Sequence[int]) -> Generator[tuple[Tensor, ...], None, None]:
        """For each view in turn, what the mask reads besides its residuals."""
        return (() for _ in views)

    def thresholds(self, residuals: Tensor) -> Tensor:
        """[3]: RobustFilter's, then SLS-mlp's strict and lenient ones."""
        if self.recipe.histogram_discount is None:
            self.histogram.update(residuals)
        multiplied = max(self.recipe.threshold_factors) > 1
        levels = self.histogram.typical_residuals if multiplied else self.histogram.quantiles
        return torch.minimum(levels(self.shares) * self.factors, self.caps)

    def predict(self, residuals: Tensor, *evidence: Tensor) -> Tensor:
        """M* [H, W]."""
        return robust_filter(residuals, self.thresholds(residuals)[0])

    def learn_and_predict(self, residuals: Tensor, *evidence: Tensor) -> Tensor:
        """M* during training, when a mask that has parameters also updates them. A GPU replays it as a graph."""
        return self.predict(residuals, *evidence)

    def inlier_probability(self, view: int, residuals: Tensor) -> Tensor:
        """M* [H, W] for one view, outside the loop."""
        (evidence,) = self.evidence([view])
        return self.predict(residuals, *evidence)

    @contextmanager
    def during(self, views: Sequence[int]) -> Iterator[None]:
        with closing(self.evidence(views)) as self._coming:
            self._judge = replayed(self.learn_and_predict)
            try:
                yield
            finally:
                del self._judge  # left to the garbage collector, its graphs could be freed in another's capture

    def before_backward(self, step: Step) -> None:
        residuals = colour_residuals(step.error)
        alpha = warm_up(step.number * self.splat.shortening, self.recipe.warm_up_rate)
        step.weights = alpha + (1 - alpha) * self._judge(residuals, *next(self._coming))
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
        self.labels = cluster_views(features, recipe.clusters)

    def evidence(self, views: Sequence[int]) -> Generator[tuple[Tensor, ...], None, None]:
        self.labels = [labels.to(self.shares.device) for labels in self.labels]
        return ((self.labels[view],) for view in views)

    def predict(self, residuals: Tensor, *evidence: Tensor) -> Tensor:
        (labels,) = evidence
        return cluster_vote(labels, super().predict(residuals))


class ClassifierMask(RobustFilter):
    """SLS-mlp: a small network learns, from all the photos, what distractors look like."""

    needs_features = True
    optimizer: Adam

    def __init__(self, recipe: MaskRecipe, splat: SplatRecipe, features: FeatureFiles) -> None:
        super().__init__(recipe, splat, features)
        self.features = features
        self.classifier = CLASSIFIERS[recipe.classifier](features.channels, recipe.lipschitz)
        rate = recipe.classifier_rate * splat.rate_boost(0.5)
        self.optimizer = Adam(self.classifier.parameters(), rate)

    def evidence(self, views: Sequence[int]) -> Generator[tuple[Tensor, ...], None, None]:
        with closing(self.features.stream(views, self.shares.device)) as stream:
            yield from ((features,) for features in stream)

    def predict(self, residuals: Tensor, *evidence: Tensor) -> Tensor:
        return self.classifier(*evidence, *residuals.shape).sigmoid()

    def learn_and_predict(self, residuals: Tensor, *evidence: Tensor) -> Tensor:
        logits = self.classifier(*evidence, *residuals.shape)
        probability = logits.detach().sigmoid()
        labels = robust_filter(residuals, self.thresholds(residuals)[1:, None, None])
        logits.backward(LABEL_LOSSES[self.recipe.label_loss](probability, *labels))
        if self.recipe.lipschitz_weight:
            (self.recipe.lipschitz_weight * self.classifier.lipschitz_term()).backward()
        self.optimizer.update()
        return probability


MASKS: dict[str, Any] = {"robust-filter": RobustFilter, "sls-agg": ClusterMask, "sls-mlp": ClassifierMask}
