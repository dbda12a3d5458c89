"""Pairing a folder of predictions with a folder of references, by relative path and stem."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from viewaudit.data.images import exif_orientation, find_images, read_rgba
from viewaudit.errors import UserError
from viewaudit.metrics.scoring import Pair
from viewaudit.progress import progress

_MARK = re.compile(r"[-_. ]?(depth|normal|mask|alpha|disp)s?([-_]\d+)?$")


@dataclass(frozen=True)
class FolderPairs:
    files: dict[str, tuple[Path, Path]]  # by the name that the two share
    extras: list[Path]  # depth maps and the like, which are not scored

    def __iter__(self) -> Iterator[Pair]:
        for prediction_file, reference_file in progress(self.files.values(), "scoring"):
            prediction, reference = read_rgba(prediction_file), read_rgba(reference_file)
            if prediction.shape != reference.shape:
                first, second = (f"{image.shape[1]}×{image.shape[0]}" for image in (prediction, reference))
                raise UserError(f"{prediction_file} is {first}, but {reference_file} is {second}. Nothing is resized.")
            _require_one_orientation(prediction_file, reference_file, reference.shape[0] == reference.shape[1])
            yield prediction, reference


def _is_extra(key: str, images: dict[str, Path]) -> bool:
    """An extra is named after another image beside it, as 000-depth.png is after 000.png."""
    image = _MARK.sub("", key)
    return image != key and image in images


def _require_one_orientation(prediction: Path, reference: Path, square: bool) -> None:
    """Renders follow a photo as it is stored, and viewers as it is tagged. Only a quarter turn shows in the size."""
    tags = {exif_orientation(file) for file in (prediction, reference)}
    if len(tags) > 1 and (square or max(tags) <= 4):
        raise UserError(
            f"{prediction} and {reference} have different EXIF rotations, so it is unclear which way up to compare "
            "them. Apply the rotation to the pixels, or remove the tag."
        )


def pair_folders(predictions: Path, references: Path) -> FolderPairs:
    found = find_images(predictions), find_images(references)
    extras = [path for images in found for key, path in images.items() if _is_extra(key, images)]
    predicted, true = ({key: path for key, path in own.items() if not _is_extra(key, own)} for own in found)
    for own, other, lacking in (
        (predicted, true, f"reference in {references}"),
        (true, predicted, f"prediction in {predictions}"),
    ):
        if unpaired := [path for key, path in own.items() if key not in other]:
            more = f", nor have {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
            raise UserError(f"{unpaired[0]} has no {lacking}{more}.")
    return FolderPairs({key: (path, true[key]) for key, path in predicted.items()}, extras)
