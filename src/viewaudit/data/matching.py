"""Choosing which photos to compare, and matching their SIFT descriptors."""

from collections.abc import Callable

import numpy as np

FOLLOWING, RETRIEVED = 4, 8  # each photo is matched with this many after it by name, and this many that look alike
WORDS, WORD_SAMPLES, WORD_ROUNDS = 32, 20_000, 8
PROBES = 6
MAX_RATIO, MAX_ANGLE = 0.8, 0.7  # COLMAP's


def unit(vectors: np.ndarray) -> np.ndarray:
    """[..., D] -> float32 of length 1, or zero."""
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _members(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """[N, 128] and [W, 128] -> one-hot [W, N], for the nearest word."""
    return np.eye(len(words), dtype=np.float32)[:, (descriptors @ words.T).argmax(axis=1)]


def _summary(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """VLAD [W·128]: how the descriptors differ from their words."""
    members = _members(descriptors, words)
    return unit(unit(members @ descriptors - members.sum(axis=1, keepdims=True) * words).ravel())


def learn_words(descriptors: Callable[[int], np.ndarray], count: int, seed: int) -> np.ndarray:
    """Typical descriptors [W, 128], by k-means. `descriptors` gives one photo's, [N, 128] of length 1."""
    rng = np.random.default_rng(seed)
    samples = np.concatenate(
        [rng.permutation(descriptors(i))[: WORD_SAMPLES // count + 1].copy() for i in range(count)]
    )
    if not len(samples):
        return np.zeros((1, 128), np.float32)
    words = rng.permutation(samples)[:WORDS]
    for _ in range(WORD_ROUNDS):
        words = unit(_members(samples, words) @ samples)
    return words


def choose_pairs(descriptors: Callable[[int], np.ndarray], count: int, words: np.ndarray) -> list[tuple[int, int]]:
    """At most FOLLOWING + RETRIEVED pairs for each photo."""
    summaries = np.stack([_summary(descriptors(index), words) for index in range(count)])
    summaries = unit(summaries - summaries.mean(axis=0))
    pairs = set()
    for first, likeness in enumerate(summaries @ summaries.T):
        ranked = np.argsort(-likeness, kind="stable")
        alike = ranked[np.abs(ranked - first) > FOLLOWING][:RETRIEVED].tolist()
        following = range(first + 1, min(first + 1 + FOLLOWING, count))
        pairs |= {(min(first, other), max(first, other)) for other in (*following, *alike)}
    return sorted(pairs)


def match(first: np.ndarray, second: np.ndarray, words: np.ndarray) -> np.ndarray:
    """[N, 128] and [M, 128] of length 1 -> indices [K, 2] of mutual nearest neighbours that pass the ratio test.

    A descriptor of `first` is compared only with those that have its word among their PROBES nearest.
    """
    if min(len(first), len(second)) < 2:
        return np.empty((0, 2), np.uint32)
    own_word, likeness = (first @ words.T).argmax(axis=1), second @ words.T
    probed = (likeness >= np.sort(likeness)[:, -min(PROBES, len(words)), None]).T
    nearest, (best, next_best) = np.zeros(len(first), int), np.zeros((2, len(first)), np.float32)
    best_for_second = np.zeros(len(second), np.float32)
    for word, probing in enumerate(probed):
        rows, columns = np.flatnonzero(own_word == word), np.flatnonzero(probing)
        if len(rows) and len(columns) > 1:
            cosines = first[rows] @ second[columns].T
            best_for_second[columns] = np.maximum(best_for_second[columns], cosines.max(axis=0))
            winners = np.arange(len(rows)), cosines.argmax(axis=1)
            nearest[rows], best[rows] = columns[winners[1]], cosines[winners]
            cosines[winners] = -1
            next_best[rows] = cosines.max(axis=1)
    angle, runner_up = np.arccos(best.clip(max=1)), np.arccos(next_best.clip(max=1))
    kept = (best >= best_for_second[nearest]) & (angle <= MAX_ANGLE) & (angle < MAX_RATIO * runner_up)
    return np.stack([np.arange(len(first)), nearest], axis=1)[kept].astype(np.uint32)
