"""The thing that is scored: one reference, and each method's prediction of it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from viewaudit.data.exact_images import as_array, canonical
from viewaudit.errors import UserError
from viewaudit.threads import ordered_map

LOWEST_REFERENCE = -0.15  # resizing can ring about this far. Beyond it, black is likely to be -1


class Sample(NamedTuple):
    name: str  # what comes before its last slash is its folder: an object or a scene
    predictions: tuple[np.ndarray, ...]  # as `canonical` gives them, and of one size
    reference: np.ndarray
    labels: tuple[str, ...]  # for messages: of each prediction, and then of the reference
    digests: tuple[str, ...]  # likewise, SHA-256
    overshoots: bool  # some value lies outside [0, 1]


def make_sample(name: str, images: Sequence[np.ndarray], labels: Sequence[str], digests: Sequence[str]) -> Sample:
    """The reference comes last."""
    for image, label in zip(images[1:-1], labels[1:], strict=False):
        if image.shape[:2] != images[0].shape[:2]:
            raise UserError(f"{labels[0]} and {label} differ in size. Scores at different sizes are never compared.")
    spans = [(0, 1) if image.dtype == np.uint8 else (image.min(), image.max()) for image in images]
    if spans[-1][0] < LOWEST_REFERENCE:
        raise UserError(f"{labels[-1]} goes down to {spans[-1][0]:.3g}. Floats must run from 0 to 1.")
    overshoots = any(low < 0 or high > 1 for low, high in spans)
    return Sample(name, tuple(images[:-1]), images[-1], tuple(labels), tuple(digests), overshoots)


def array_samples(rows: Iterable[Sequence[ArrayLike]]) -> Iterator[Sample]:
    """Each row is one or more predictions and then their reference. Rows are named by their position."""

    def sample(numbered: tuple[int, Sequence[ArrayLike]]) -> Sample:
        index, row = numbered
        labels = [f"prediction {index}"] * (len(row) - 1) + [f"reference {index}"]
        images = list(map(canonical, row, labels))
        return make_sample(str(index), images, labels, [hashlib.sha256(image.data).hexdigest() for image in images])

    # Rows are read ahead, and a stream may draw each into the same buffer.
    own = rows if isinstance(rows, Sequence | np.ndarray) else ([as_array(one).copy() for one in row] for row in rows)
    return ordered_map(sample, enumerate(own))
