"""SLS-agg's clusters: regions of one photo whose features are alike."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewaudit.progress import progress
from viewaudit.spotless.features import FeatureFiles
from viewaudit.threads import WORKERS

BYTES_PER_PROCESS = 2**27  # clustering fewer features than this takes less time than starting a process
_labels: dict[tuple[object, ...], Tensor] = {}  # by file and number of clusters, for the next seed


@cache
def _neighbour_graph(rows: int, columns: int) -> Any:
    from sklearn.neighbors import kneighbors_graph

    return kneighbors_graph(np.indices((rows, columns)).reshape(2, -1).T, min(8, rows * columns - 1))


def _ward(features: Tensor, clusters: int) -> tuple[Any, np.ndarray]:
    """A function and its argument, which another process can run without importing torch."""
    from sklearn.cluster import AgglomerativeClustering

    rows, columns, _ = features.shape
    ward = AgglomerativeClustering(min(clusters, rows * columns), connectivity=_neighbour_graph(rows, columns))
    return ward.fit_predict, features.flatten(0, 1).cpu().numpy()


def cluster_features(features: Tensor, clusters: int) -> Tensor:
    """[h, w, C] -> labels [h, w], by Ward agglomeration that merges only neighbouring cells."""
    fit, cells = _ward(features, clusters)
    return torch.from_numpy(fit(cells)).reshape(features.shape[:2])


def cluster_views(features: FeatureFiles, clusters: int) -> list[Tensor]:
    """Every view's labels [h, w]. Large features are spread over processes, since the merging holds the GIL."""
    from joblib import Parallel, delayed

    keys = [
        (path.resolve(), (status := path.stat()).st_mtime_ns, status.st_ctime_ns, clusters) for path in features.paths
    ]
    if missing := [view for view, key in enumerate(keys) if key not in _labels]:
        processes = min(WORKERS, max(1, features.nbytes // BYTES_PER_PROCESS))
        pool = Parallel(processes, return_as="generator", batch_size=1, max_nbytes=None)
        found = pool(delayed(fit)(cells) for fit, cells in (_ward(features.read(view), clusters) for view in missing))
        for view, labels in zip(missing, progress(found, "clustering", len(missing)), strict=True):
            _labels[keys[view]] = torch.from_numpy(labels).reshape(features.grid(view))
    return [_labels[key] for key in keys]


def cluster_vote(labels: Tensor, inliers: Tensor) -> Tensor:
    """Labels [h, w] and inliers [H, W] -> [H, W]: a cluster is an inlier if more than half its pixels are."""
    rows, columns = (
        ((torch.arange(fine, device=labels.device) + 0.5) * coarse / fine).long()
        for coarse, fine in zip(labels.shape, inliers.shape, strict=True)
    )
    pixel_labels = labels.index_select(1, columns).index_select(0, rows).flatten()
    margins = torch.zeros(labels.numel(), device=labels.device).index_add_(0, pixel_labels, inliers.flatten() - 0.5)
    return (margins > 0).float().index_select(0, pixel_labels).reshape(inliers.shape)
