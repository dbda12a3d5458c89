"""What a protocol does to images before any metric sees them. They stay uint8 for as long as that is exact."""

import io
import re
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from viewaudit.data.images import to_float, to_uint8
from viewaudit.errors import UnavailableError, UserError, choose
from viewaudit.kernel_cache import kernel
from viewaudit.metrics.colour_fit import fitted
from viewaudit.metrics.resizing import resized
from viewaudit.metrics.samples import Sample

BACKGROUNDS = {"white": (1.0, 1.0, 1.0), "black": (0.0, 0.0, 0.0), "nerfstudio": (0.149, 0.165, 0.216)}
LUMA = np.array([[0.299] * 3, [0.587] * 3, [0.114] * 3], np.float32)  # in all three channels
SAME_COLOUR = 0.1  # how far a model may miss the background that it was meant to draw

Bits = Literal["none", "round", "truncate"]
Alpha = Literal["blend", "replace", "drop"]  # replace: only pixels with no alpha at all become background
Fit = Literal["none", "affine", "quadratic"]
# zeroed: both images are black outside the object. mask: the same, but the error is divided by the object's pixels.
Region = Literal["whole", "right half", "object box", "zeroed", "mask"]


def background_colour(name: str) -> tuple[float, ...]:
    if re.fullmatch("#[0-9a-fA-F]{6}", name):
        return tuple(level / 255 for level in bytes.fromhex(name[1:]))
    return choose("background", name, BACKGROUNDS)


class Kind(NamedTuple):
    """What decides which choices can change a sample."""

    exact_predictions: bool  # uint8 with no alpha
    exact_reference: bool
    transparent: bool
    same_size: bool
    overshoots: bool
    side: int  # the predictions' longer one

    @classmethod
    def of(cls, sample: Sample) -> "Kind":
        images = *sample.predictions, sample.reference
        exact = [image.dtype == np.uint8 and image.shape[2] == 3 for image in images]
        transparent = any(image.shape[2] == 4 for image in images)
        size, true_size = images[0].shape[:2], images[-1].shape[:2]
        return cls(all(exact[:-1]), exact[-1], transparent, size == true_size, sample.overshoots, max(size))


class Preparation(NamedTuple):
    """The fields of `ImageProtocol`, in the order in which they act."""

    clamp: bool
    background: str | None
    alpha: str
    size: str | int
    resize: str
    prediction_bits: str
    reference_bits: str
    reference_jpeg: int | None
    colour_fit: str
    crop: int
    region: str
    colour: str

    def simplified(self, kind: Kind, drawn_on: str | None) -> "Preparation":
        """Without the choices that cannot change such a sample, so that more protocols can share their work."""
        own = self._replace(background=self.background or drawn_on, clamp=self.clamp or not kind.overshoots)
        if isinstance(self.size, int) and kind.side <= self.size:
            own = own._replace(size="prediction")
        if not kind.transparent:
            own = own._replace(background=None, alpha="blend")
        if kind.same_size and isinstance(own.size, str):
            own = own._replace(size="same", resize="bicubic")
        if kind.exact_predictions and isinstance(own.size, str):
            own = own._replace(clamp=True, prediction_bits="none")
        return own._replace(reference_bits="none") if kind.exact_reference and own.size == "same" else own


class Prepared(NamedTuple):
    predictions: list[np.ndarray]  # each [H, W, 3], and then the blank image if it was asked for
    reference: np.ndarray
    counted: float  # the share of the pixels that an error is divided by


@kernel(nogil=True)
def _blended(rgba: np.ndarray, colour: np.ndarray, white: float) -> np.ndarray:
    result = np.empty((*rgba.shape[:2], 3), np.float32)
    for row in range(rgba.shape[0]):
        for column in range(rgba.shape[1]):
            alpha = min(max(rgba[row, column, 3] / white, 0.0), 1.0)
            for channel in range(3):
                result[row, column, channel] = rgba[row, column, channel] * alpha / white + colour[channel] * (
                    1 - alpha
                )
    return result


def flattened(image: np.ndarray, background: str | None, alpha: str = "blend") -> np.ndarray:
    """[H, W, 3 or 4] -> [H, W, 3]."""
    if image.shape[2] == 3 or alpha == "drop":
        return image[..., :3]
    colour, levels = np.array(background_colour(background or "white"), np.float32), image.dtype == np.uint8
    if alpha == "replace":
        return np.where(image[..., 3:] > 0, image[..., :3], to_uint8(colour) if levels else colour)
    return _blended(image, colour, 255.0 if levels else 1.0)


@kernel(nogil=True)
def _levels(values: np.ndarray, offset: np.float32) -> np.ndarray:
    levels = np.empty(len(values), np.uint8)
    for index in range(len(values)):
        levels[index] = min(max(np.float32(255) * values[index] + offset, 0), 255)
    return levels


def quantised(image: np.ndarray, bits: str) -> np.ndarray:
    if bits == "none" or image.dtype == np.uint8:
        return image
    # The small allowance keeps a value that is already a whole level from dropping to the one below.
    return _levels(image.ravel(), np.float32(0.5 if bits == "round" else 1e-4)).reshape(image.shape)


def drawn_background(prediction: np.ndarray, reference: np.ndarray) -> str:
    """The named colour under which the two agree best where they are most transparent. One of them has alpha."""
    size = prediction.shape[0], prediction.shape[1]
    pair = prediction, resized(reference, size, "nearest")
    alpha = to_float(pair[1] if pair[1].shape[2] == 4 else pair[0])[..., 3]
    clearest = [image[alpha == alpha.min()][None] for image in pair]
    misses = {
        name: np.median(np.abs(np.subtract(*(to_float(flattened(own, name)) for own in clearest))).mean(-1))
        for name in BACKGROUNDS
    }
    if alpha.min() == 0 and min(misses.values()) > SAME_COLOUR:
        colour = to_uint8(np.median(to_float(min(clearest, key=lambda own: own.shape[2])), axis=(0, 1))).tobytes().hex()
        raise UserError(
            f"Where one image is transparent, the other is about #{colour}, which is none of {', '.join(BACKGROUNDS)}. "
            f"Choose the background, as with --background '#{colour}'."
        )
    return min(misses, key=misses.__getitem__)


def _edge_colour(image: np.ndarray) -> np.ndarray:
    """[3]: the median, and so the background's colour if there is one."""
    edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    return np.partition(edge, len(edge) // 2, axis=0)[len(edge) // 2]


def _scored_size(sample: Sample, size: str | int) -> tuple[int, int]:
    (height, width, _), (true_height, true_width, _) = sample.predictions[0].shape, sample.reference.shape
    unequal = f"{sample.labels[0]} is {width}×{height}, but {sample.labels[-1]} is {true_width}×{true_height}."
    if abs(height * true_width - width * true_height) > max(height + width, true_height + true_width):
        raise UserError(f"{unequal} Their shapes differ, so resizing would not make them comparable.")
    if size == "same" and (height, width) != (true_height, true_width):
        raise UserError(f"{unequal} Nothing is resized unless you ask: `--size prediction` resizes the references.")
    scale = min(1, size / max(height, width)) if isinstance(size, int) else 1
    return max(1, round(height * scale)), max(1, round(width * scale))


def _stored_as_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(to_uint8(image)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def _object_mask(given: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """[H, W, 1] bool: where the given reference has alpha, or else where it is not the colour of its edge."""
    if given.shape[2] == 4:
        return resized(to_float(given[..., 3:]), (reference.shape[0], reference.shape[1]), "area") > 0
    return (reference != _edge_colour(reference)).any(axis=2, keepdims=True)


def _in_region(images: list[np.ndarray], sample: Sample, rule: Preparation) -> tuple[list[np.ndarray], float]:
    height, width, _ = images[-1].shape
    if 2 * rule.crop >= min(height, width):
        raise UnavailableError(f"A crop of {rule.crop} pixels leaves nothing of {sample.labels[-1]}.")
    kept = np.s_[rule.crop : height - rule.crop, rule.crop : width - rule.crop]
    cropped = [image[kept] for image in images]
    if rule.region in ("whole", "right half"):
        return [image[:, image.shape[1] // 2 * (rule.region != "whole") :] for image in cropped], 1.0
    if not (mask := _object_mask(sample.reference, images[-1])[kept]).any():
        raise UnavailableError(f"{sample.labels[-1]} shows no object to crop or mask to.")
    if rule.region == "object box":
        rows, columns, _ = mask.nonzero()
        return [image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] for image in cropped], 1.0
    return [image * mask for image in cropped], float(mask.mean()) if rule.region == "mask" else 1.0


def prepare(sample: Sample, rule: Preparation, with_blank: bool, flat: dict[Any, np.ndarray]) -> Prepared:
    """`flat` keeps this sample's images over their backgrounds, for its other preparations."""
    size = _scored_size(sample, rule.size)

    def finished(image: np.ndarray, clamp: bool, bits: str) -> np.ndarray:
        if (key := (id(image), clamp, rule.background, rule.alpha)) not in flat:
            clipped = image.clip(0, 1) if clamp and sample.overshoots and image.dtype != np.uint8 else image
            flat[key] = flattened(clipped, rule.background, rule.alpha)
        return quantised(resized(flat[key], size, rule.resize), bits)

    predictions = [finished(image, rule.clamp, rule.prediction_bits) for image in sample.predictions]
    reference = finished(sample.reference, True, rule.reference_bits)
    if rule.reference_jpeg:
        reference = _stored_as_jpeg(reference, rule.reference_jpeg)
    if with_blank:
        predictions.append(np.tile(_edge_colour(reference), (size[1], 1))[None].repeat(size[0], axis=0))
    if rule.colour_fit != "none":
        predictions = [
            fitted(to_float(own), to_float(reference), rule.colour_fit == "quadratic") for own in predictions
        ]
    images, counted = _in_region([*predictions, reference], sample, rule)
    if rule.colour != "rgb":
        images = [image[..., ::-1] if rule.colour == "bgr" else to_float(image) @ LUMA for image in images]
    *predictions, reference = map(np.ascontiguousarray, images)
    return Prepared(predictions, reference, counted)
