"""SLS-agg's clusters: regions of one photo whose features are alike."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor


@cache
def _neighbour_graph(rows: int, columns: int) -> Any:
    from sklearn.neighbors import kneighbors_graph

    return kneighbors_graph(np.indices((rows, columns)).reshape(2, -1).T, min(8, rows * columns - 1))


def cluster_features(features: Tensor, clusters: int) -> Tensor:
    """[h, w, C] -> labels [h, w], by Ward agglomeration that merges only neighbouring cells."""
    from sklearn.cluster import AgglomerativeClustering

    rows, columns, _ = features.shape
    ward = AgglomerativeClustering(min(clusters, rows * columns), connectivity=_neighbour_graph(rows, columns))
    return torch.from_numpy(ward.fit_predict(features.flatten(0, 1).cpu().numpy())).reshape(rows, columns)


def cluster_vote(labels: Tensor, inliers: Tensor) -> Tensor:
    """Labels [h, w] and inliers [H, W] -> [H, W]: a cluster is an inlier if more than half its pixels are."""
    rows, columns = (
        ((torch.arange(fine, device=labels.device) + 0.5) * coarse / fine).long()
        for coarse, fine in zip(labels.shape, inliers.shape, strict=True)
    )
    pixel_labels = labels.index_select(1, columns).index_select(0, rows).flatten()
    margins = torch.zeros(labels.numel(), device=labels.device).index_add_(0, pixel_labels, inliers.flatten() - 0.5)
    return (margins > 0).float().index_select(0, pixel_labels).reshape(inliers.shape)
