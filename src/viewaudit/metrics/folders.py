"""Pairing a folder of predictions with a folder of references, by relative path and stem."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from viewaudit.data.images import find_images, read_rgba
from viewaudit.errors import UserError
from viewaudit.metrics.scoring import Pair
from viewaudit.progress import progress

_MARK = re.compile(r"[-_. ]?(depth|normal|mask|alpha|disp)s?([-_]\d+)?$")


@dataclass(frozen=True)
class FolderPairs:
    files: dict[str, tuple[Path, Path]]  # by the name that the two share
    extras: list[Path]  # depth maps and the like, which have no partner and need none

    def __iter__(self) -> Iterator[Pair]:
        for prediction_file, reference_file in progress(self.files.values(), "scoring"):
            prediction, reference = read_rgba(prediction_file), read_rgba(reference_file)
            if prediction.shape != reference.shape:
                first, second = (f"{image.shape[1]}×{image.shape[0]}" for image in (prediction, reference))
                raise UserError(f"{prediction_file} is {first}, but {reference_file} is {second}. Nothing is resized.")
            yield prediction, reference


def pair_folders(predictions: Path, references: Path) -> FolderPairs:
    predicted, true = find_images(predictions), find_images(references)
    extras = []
    for own, other, lacking in (
        (predicted, true, f"reference in {references}"),
        (true, predicted, f"prediction in {predictions}"),
    ):
        alone = [key for key in own if key not in other]
        # An extra is named after a paired image: 000-depth.png beside 000.png.
        unpaired = [key for key in alone if (image := _MARK.sub("", key)) not in own or image not in other]
        if unpaired:
            more = f", nor have {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
            raise UserError(f"{own[unpaired[0]]} has no {lacking}{more}.")
        extras += [own[key] for key in alone]
    return FolderPairs({key: (path, true[key]) for key, path in predicted.items() if key in true}, extras)
