"""Pictures of a finished splatting run, for someone who wants to see how their own capture came out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from viewaudit.data.captures import Capture, View
from viewaudit.data.images import open_image, write_animation, write_image
from viewaudit.geometry.camera_paths import fly_through

RENDERS, MASKS, FLIGHT, CURVES = PREVIEWS = "test-views.png", "mask-overlays.png", "fly-through.webp", "curves.png"
FRAMES, FRAME_MILLISECONDS = 96, 66
SHEET_COLUMNS, SHEET_SIDE = 6, 320
TINT = np.array([213, 94, 0])

T = TypeVar("T")


def overlay(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """uint8 [H, W, 3] and [H, W]: what the mask leaves out is striped, since the scene may have any colour."""
    stripes = np.indices(mask.shape).sum(axis=0) // max(2, len(mask) // 80) % 2
    share = ((1 - mask / np.float32(255)) * (0.45 + 0.4 * stripes))[..., None]
    return (photo + share * (TINT - photo)).astype(np.uint8)


def _spread(items: Sequence[T], count: int) -> list[T]:
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]


def _write_sheet(path: Path, images: Sequence[np.ndarray], columns: int) -> None:
    pictures = [Image.fromarray(image) for image in images]
    for picture in pictures:
        picture.thumbnail((SHEET_SIDE, SHEET_SIDE))
    width, height = np.max([picture.size for picture in pictures], axis=0) + 2
    sheet = Image.new("RGB", (width * min(columns, len(images)), height * -(-len(images) // columns)), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width + 1, index // columns * height + 1))
    write_image(path, np.array(sheet))


def _write_curves(path: Path, curves: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3), layout="constrained")
    labels = {"error": "mean absolute error, distractors included", "gaussians": "Gaussians"}
    for axis, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        axis.plot(curves["steps"], curves[key], color="#0072B2")
        axis.set(xlabel="step", title=label, ylim=(0, None))
    figure.savefig(path)


def _write_flight(path: Path, views: list[View], draw: Callable[[View], np.ndarray]) -> None:
    path_viewmats = fly_through(np.stack([view.viewmat for view in views]), FRAMES)
    write_animation(path, (draw(replace(views[0], viewmat=viewmat)) for viewmat in path_viewmats), FRAME_MILLISECONDS)


def write_previews(
    folder: Path,
    capture: Capture,
    renders: list[np.ndarray],
    draw: Callable[[View], np.ndarray],
    values: dict[str, Any],
) -> None:
    shown = _spread(range(len(renders)), SHEET_COLUMNS)
    _write_sheet(folder / RENDERS, [renders[i] for i in shown] + [capture.test[i].image for i in shown], len(shown))
    if values["mask"]:
        on_sheet, sheet = _spread(range(len(capture.train)), 4 * SHEET_COLUMNS), []
        for index, view in enumerate(capture.train):
            picture = overlay(view.image, np.asarray(open_image(folder / "masks" / f"{view.name}.png")))
            write_image(folder / "overlays" / f"{view.name}.png", picture)
            sheet += [picture] * (index in on_sheet)
        _write_sheet(folder / MASKS, sheet, SHEET_COLUMNS)
    _write_flight(folder / FLIGHT, capture.train, draw)
    _write_curves(folder / CURVES, values["curves"])
