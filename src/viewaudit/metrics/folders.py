"""Pairing folders of predictions with a folder of references, by relative path and stem."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from viewaudit.data.exact_images import read_exactly
from viewaudit.data.images import SUFFIXES, find_named
from viewaudit.errors import UserError
from viewaudit.metrics.samples import Sample, make_sample
from viewaudit.progress import progress
from viewaudit.threads import ordered_map

_MARK = re.compile(r"[-_. ]?(depth|normal|mask|alpha|disp)s?([-_]\d+)?$")


@dataclass(frozen=True)
class FolderPairs:
    files: dict[str, tuple[Path, ...]]  # by the name that they share: each method's, and then the reference
    extras: list[Path]  # depth maps and the like, which are not scored

    def __iter__(self) -> Iterator[Sample]:
        return ordered_map(self._read, progress(self.files, "scoring"))

    def _read(self, name: str) -> Sample:
        paths = self.files[name]
        images, orientations, digests = zip(*map(read_exactly, paths), strict=True)
        for path, image, tag in zip(paths[:-1], images, orientations, strict=False):
            # Renders follow a photo as it is stored, and viewers as it is tagged. Only a quarter turn shows in size.
            if tag != orientations[-1] and (image.shape[0] == image.shape[1] or max(tag, orientations[-1]) <= 4):
                raise UserError(
                    f"{path} and {paths[-1]} have different EXIF rotations, so it is unclear which way up to compare "
                    "them. Apply the rotation to the pixels, or remove the tag."
                )
        return make_sample(name, images, list(map(str, paths)), digests)


def _is_extra(key: str, files: Collection[str]) -> bool:
    """An extra is named after another image beside it, as 000-depth.png is after 000.png."""
    image = _MARK.sub("", key)
    return image != key and image in files


def _counting_order(name: str) -> list[str]:
    """2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name).split("/")


def pair_files(folders: Sequence[Path], found: Sequence[dict[str, Path]]) -> dict[str, tuple[Path, ...]]:
    """The references come last."""
    *methods, true = found
    for folder, predicted in zip(folders, methods, strict=False):
        for own, other, lacking in (
            (predicted, true, f"reference in {folders[-1]}"),
            (true, predicted, f"prediction in {folder}"),
        ):
            if unpaired := [path for key, path in own.items() if key not in other]:
                more = f", nor have {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
                raise UserError(f"{unpaired[0]} has no {lacking}{more}.")
    names = sorted(true, key=_counting_order)
    return {name: tuple(own[name] for own in found) for name in names}


def pair_folders(*folders: Path) -> FolderPairs:
    """Folders of images, with the references last. Beside pictures, a .npy file counts as a camera or a depth map."""
    found = [find_named(folder, "image", SUFFIXES, {".npy"}) for folder in folders]
    extras = [path for files in found for key, path in files.items() if _is_extra(key, files)]
    images = [{key: path for key, path in own.items() if not _is_extra(key, own)} for own in found]
    return FolderPairs(pair_files(folders, images), extras)
