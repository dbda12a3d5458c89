"""Random surface textures, some cut from the public-domain and CC0 photos inside scikit-image."""

import colorsys
from functools import cache

import numpy as np
import skimage.data
from PIL import Image

COLOUR_PHOTOS = ("astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry")
GREY_PHOTOS = ("brick", "grass", "gravel", "coins", "camera", "text")


@cache
def photo(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def random_colour(rng: np.random.Generator) -> np.ndarray:
    """[3] in 0..255. Household things are often black, grey or white, so those are over-represented."""
    if rng.random() < 0.3:
        return 255 * (rng.beta(1.0, 0.8) * 0.88 + 0.05) * rng.uniform(0.93, 1, 3)
    hue = rng.normal(0.07, 0.06) % 1 if rng.random() < 0.35 else rng.random()
    return 255 * np.array(colorsys.hsv_to_rgb(hue, rng.beta(1.8, 1.3), 0.15 + 0.83 * rng.beta(2.2, 1.2)))


def _photo_crop(rng: np.random.Generator, names: tuple[str, ...], width: int, height: int) -> np.ndarray:
    source = photo(names[rng.integers(len(names))])
    side = int(rng.uniform(0.15, 1) * min(source.size))
    left, top = (int(rng.integers(length - side + 1)) for length in source.size)
    crop = source.resize((width, height), Image.Resampling.BOX, (left, top, left + side, top + side))
    return np.asarray(crop, float)


def _blend(rng: np.random.Generator, share: np.ndarray) -> np.ndarray:
    """Two random colours, mixed by share [H, W]."""
    first, second = random_colour(rng), random_colour(rng)
    return first + share[..., None] * (second - first)


def _smooth_noise(rng: np.random.Generator, size: int) -> np.ndarray:
    coarse = Image.fromarray(rng.random(rng.integers(2, 9, 2), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def _plain(rng: np.random.Generator, size: int) -> np.ndarray:
    return random_colour(rng) * (1 + rng.uniform(0, 0.3) * (_smooth_noise(rng, size)[..., None] - 0.5))


def _grained(rng: np.random.Generator, size: int) -> np.ndarray:
    return random_colour(rng) * (1 + rng.uniform(0.3, 1) * (_photo_crop(rng, GREY_PHOTOS, size, size) / 255 - 0.5))


def _patchy(rng: np.random.Generator, size: int) -> np.ndarray:
    return _blend(rng, ((_smooth_noise(rng, size) - 0.55) * rng.uniform(1, 12) + 0.5).clip(0, 1))


def _banded(rng: np.random.Generator, size: int) -> np.ndarray:
    palette = np.array([random_colour(rng) for _ in range(rng.integers(2, 4))])
    bands = np.searchsorted(np.sort(rng.random(rng.integers(1, 7))), np.linspace(0, 1, size))
    texture = np.repeat(palette[bands % len(palette), None], size, axis=1)
    return texture if rng.random() < 0.8 else texture.swapaxes(0, 1)


def _checked(rng: np.random.Generator, size: int) -> np.ndarray:
    rows, columns = (np.arange(size) * count // size for count in rng.integers(1, 11, 2))
    return _blend(rng, (rows[:, None] + columns) % 2)


def _pictured(rng: np.random.Generator, size: int) -> np.ndarray:
    return _photo_crop(rng, COLOUR_PHOTOS, size, size)[..., rng.permutation(3) if rng.random() < 0.6 else slice(None)]


def _labelled(rng: np.random.Generator, size: int) -> np.ndarray:
    """Packaging: a ground with blocks of colour, pictures and lines of print."""
    texture = _plain(rng, size) if rng.random() < 0.6 else _banded(rng, size)
    for _ in range(rng.integers(1, 6)):
        height, width = (rng.uniform((0.08, 0.15), (0.5, 0.9)) * size).astype(int)
        top, left = rng.integers(size - height), rng.integers(size - width)
        patch, kind = texture[top : top + height, left : left + width], rng.random()
        if kind < 0.35:
            patch[:] = _photo_crop(rng, COLOUR_PHOTOS, width, height)[..., rng.permutation(3)]
        elif kind < 0.7:
            patch[:] = random_colour(rng)
        else:
            patch[(rng.random((height, width)) < 0.7) & (np.arange(height)[:, None] % 4 < 2)] = random_colour(rng)
    return texture


_KINDS = (_plain, _grained, _patchy, _banded, _checked, _pictured, _labelled)
_MATERIAL_ODDS = (0.55, 0.15, 0.1, 0.08, 0.02, 0.03, 0.07)
_PRINT_ODDS = (0.12, 0.04, 0.06, 0.13, 0.03, 0.12, 0.5)


def random_texture(rng: np.random.Generator, printed: bool = False, size: int = 64) -> np.ndarray:
    """[size, size, 3] uint8: mostly plain materials, or mostly labels and pictures if `printed`."""
    kind = _KINDS[rng.choice(len(_KINDS), p=_PRINT_ODDS if printed else _MATERIAL_ODDS)]
    return kind(rng, size).clip(0, 255).astype(np.uint8)
