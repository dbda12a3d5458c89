"""Each guess at how a FID could be 0.027, applied to a whole row of methods, and the bias of a small sample."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from viewaudit.audit.experiments.rescoring import view_pairs
from viewaudit.audit.method_names import REAL, STANDARD
from viewaudit.metrics.feature_kinds import LAYERS
from viewaudit.metrics.folders import FolderPairs
from viewaudit.metrics.image_choices import ImageProtocol
from viewaudit.metrics.measuring import Measure, measure
from viewaudit.metrics.protocols import PROTOCOLS
from viewaudit.metrics.scoring import measure_for
from viewaudit.metrics.set_scores import real_against_real, set_distance


@dataclass(frozen=True)
class FrechetStudy:
    views: Path  # one folder of images for each method, and one called "truth"
    methods: tuple[str, ...]
    more_views: Path  # likewise, with a larger "truth" for the bias
    network: str
    network_file: Path
    setting: str


class Hypothesis(NamedTuple):
    protocol: ImageProtocol
    family: str = "fid"
    overlap: float = 0  # the share of predictions that are replaced by their references


def by_layer(network: str) -> dict[str, Hypothesis]:
    """The standard layer, and then the shallower ones. The base is the library that Zero-1-to-3's code pins."""
    *shallow, deep, _ = LAYERS[network]
    names = {deep: STANDARD} | {layer: f"H1: the layer of {layer} features" for layer in shallow}
    base = PROTOCOLS["torchmetrics-old"]
    return {name: Hypothesis(replace(base, features=f"{network}-{layer}")) for layer, name in names.items()}


def hypotheses(network: str) -> dict[str, Hypothesis]:
    standard = by_layer(network)[STANDARD].protocol
    return by_layer(network) | {
        "H2: floats cast to uint8": Hypothesis(replace(standard, feature_input="cast to uint8")),
        "H2: divided by 255 twice": Hypothesis(replace(standard, feature_input="divided twice")),
        "H3: softmax outputs": Hypothesis(replace(standard, features=f"{network}-softmax")),
        "H4: a kernel distance": Hypothesis(standard, "kid"),
        "H4: features of unit length": Hypothesis(replace(standard, unit_features=True)),
        "H5: half of the images shared": Hypothesis(standard, overlap=0.5),
    }


def set_features(pairs: FolderPairs, guesses: dict[str, Hypothesis]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """By hypothesis, [N, methods and then the truth, D]; and the files' hashes, [N, methods and the truth]."""
    wanted: dict[str, Measure] = {name: measure_for(own.protocol, own.family) for name, own in guesses.items()}  # type: ignore[misc]
    found = measure(pairs, list(wanted.values()), None, False)
    return {name: found.values[own] for name, own in wanted.items()}, np.array(found.digests)


def frechet_study(config: FrechetStudy, _folder: Path) -> dict[str, Any]:
    guesses, rows = hypotheses(config.network), []
    features, hashes = set_features(view_pairs(config.views, config.methods), guesses)
    for name, (protocol, family, overlap) in guesses.items():
        *methods, true = features[name].swapaxes(0, 1)
        shared = round(overlap * len(true))
        for method, own in zip(config.methods, methods, strict=True):
            mixed = np.concatenate([true[:shared], own[shared:]])
            rows.append((name, method, len(true), set_distance(protocol, family, mixed, true)))
    for name, own in set_features(view_pairs(config.more_views, ("truth",)), by_layer(config.network))[0].items():
        distance = partial(set_distance, guesses[name].protocol, "fid")
        for count in (len(own) // part for part in (32, 16, 8, 4, 2) if len(own) // part > 1):
            rows.append((name, REAL, count, real_against_real(distance, own[:, -1], count, repeats=20)))
    return {
        "setting": config.setting,
        "copied": int(np.isin(hashes[:, :-1], hashes[:, -1]).sum()),  # predictions that are a reference's very file
        "items": pd.DataFrame(rows, columns=["hypothesis", "method", "n", "distance"]).to_dict("list"),
    }
