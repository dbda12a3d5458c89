"""Dividing a capture's photos into training, test and clean views."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from viewaudit.data.images import image_key
from viewaudit.errors import UserError
from viewaudit.files import read_json

TEST_EVERY, MIN_VIEWS = 8, 3
ROLES = "clutter", "extra", "clean"  # what both datasets call training, test and clean views
FILENAME_LISTS = "train_filenames", "test_filenames", "val_filenames"


class Split(NamedTuple):
    """Indices into the posed photos, sorted by name."""

    train: list[int]
    test: list[int]
    clean: list[int]
    description: str


def named_split(names: Sequence[PurePosixPath]) -> Split | None:
    """RobustNeRF's, if the file names follow it."""
    train, test, clean = ([i for i, name in enumerate(names) if role in name.stem.casefold()] for role in ROLES)
    if train and test and not set(train) & set(test):
        return Split(train, test, clean, "trained on names with 'clutter', tested on names with 'extra'")
    return None


def listed_split(
    names: Sequence[PurePosixPath], path: Path, frames: Sequence[PurePosixPath], may_hold_strays: bool = False
) -> Split:
    """NeRF On-the-go's. Its numbers count all the `frames` by name, including any that COLMAP could not pose."""
    lists, posed = read_json(path), {image_key(name): index for index, name in enumerate(names)}
    keys = [image_key(frame) for frame in sorted(frames, key=str)]

    def indices(role: str) -> list[int]:
        numbers = lists.get(role, []) if isinstance(lists, dict) else None
        if not isinstance(numbers, list) or not all(type(n) is int and 0 <= n < len(keys) for n in numbers):
            raise UserError(f"In {path}, {role!r} must be a list of whole numbers from 0 to {len(keys) - 1}.")
        return sorted({posed[keys[number]] for number in numbers if keys[number] in posed})

    train, test, clean = map(indices, ROLES)
    unposed = [frame for frame in frames if image_key(frame) not in posed]
    if may_hold_strays and unposed and not any(len(keys) - 1 in lists.get(role, []) for role in ROLES):
        raise UserError(
            f"{path} numbers fewer photos than there are, and {unposed[0]} has no pose. A stray file would shift the "
            "split. Remove it, or add the scene's transforms.json, which lists the frames."
        )
    if not (train and test):
        raise UserError(f"{path} needs posed photos under both 'clutter' (training) and 'extra' (test).")
    if shared := set(test) & {*train, *clean}:
        raise UserError(f"{path} lists {names[min(shared)]} both for training and for the test.")
    return Split(train, test, clean, f"trained on 'clutter' and tested on 'extra' of {path.name}")


def filename_split(
    names: Sequence[PurePosixPath],
    path: Path,
    frames: Sequence[PurePosixPath],
    lists: Mapping[str, Sequence[PurePosixPath]],
) -> Split:
    """nerfstudio's. The test is the first of its two other lists that has photos which are not for training."""
    known, posed = set(map(image_key, frames)), {image_key(name): index for index, name in enumerate(names)}
    listed = {}
    for key, own in lists.items():
        if strays := [name for name in own if image_key(name) not in known]:
            raise UserError(f"{path} lists {strays[0]} in {key}, but has no frame for it.")
        listed[key] = {posed[image_key(name)] for name in own if image_key(name) in posed}
    trained_on, *held_out = FILENAME_LISTS
    unlisted = set(range(len(names))).difference(*listed.values())
    train = listed.get(trained_on, unlisted)
    tests = {key: listed.get(key, set()) - train for key in held_out} | {"the unlisted photos": unlisted - train}
    tested_on = next((key for key, own in tests.items() if own), None)
    if not (train and tested_on):
        raise UserError(
            f"{path} leaves no photo {'out of training' if train else 'for training'}, with its {' and '.join(lists)}. "
            f"Change that, or remove the lists to hold out every {TEST_EVERY}th photo."
        )
    trained_on = trained_on if trained_on in listed else "the unlisted photos"
    description = f"trained on {trained_on} and tested on {tested_on} of {path.name}"
    if shared := len(listed.get(tested_on, set()) & train):
        description += f", less {shared} that it also lists for training"
    return Split(sorted(train), sorted(tests[tested_on]), [], description)


def regular_split(count: int) -> Split:
    """MipNeRF360's."""
    if count < MIN_VIEWS:
        raise UserError(f"A capture needs at least {MIN_VIEWS} posed photos, and this one has {count}.")
    train = [index for index in range(count) if index % TEST_EVERY]
    return Split(train, list(range(0, count, TEST_EVERY)), [], f"every {TEST_EVERY}th photo by name is held out")
