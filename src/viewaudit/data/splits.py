"""Dividing a capture's photos into training, test and clean views."""

from pathlib import PurePosixPath
from typing import NamedTuple

from viewaudit.errors import UserError

TEST_EVERY = 8


class Split(NamedTuple):
    """Indices into the photos, sorted by name."""

    train: list[int]
    test: list[int]
    clean: list[int]
    description: str


def split_views(names: list[str]) -> Split:
    """RobustNeRF's rule if the file names follow it, and otherwise MipNeRF360's."""
    stems = [PurePosixPath(name).stem.casefold() for name in names]
    train, test, clean = ([i for i, stem in enumerate(stems) if word in stem] for word in ("clutter", "extra", "clean"))
    if train and test and not set(train) & set(test):
        return Split(train, test, clean, "trained on names with 'clutter', tested on names with 'extra'")
    if len(names) < 3:
        raise UserError(f"A capture needs at least 3 posed photos, and this one has {len(names)}.")
    everything = range(len(names))
    train = [index for index in everything if index % TEST_EVERY]
    return Split(train, list(everything[::TEST_EVERY]), [], f"every {TEST_EVERY}th photo by name is held out")
