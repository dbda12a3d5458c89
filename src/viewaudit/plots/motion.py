"""Figures that move: turntables, and a view with sliders for its camera."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
import numpy as np
from IPython.display import Image as Picture
from IPython.display import display
from PIL import Image

from viewaudit.geometry.cameras import CameraBand

HEIGHT = 192  # on screen


def _png(*frames: np.ndarray) -> bytes:
    """Enlarged without smoothing. An animated PNG shows its first frame wherever it cannot play."""
    zoom, file = max(1, HEIGHT // len(frames[0])), io.BytesIO()
    first, *rest = (Image.fromarray(frame.repeat(zoom, axis=0).repeat(zoom, axis=1)) for frame in frames)
    first.save(file, "png", save_all=True, append_images=rest, duration=200)
    return file.getvalue()


def turntable(*sequences: Sequence[np.ndarray] | np.ndarray) -> None:
    """Side by side: sequences of the same number of frames [H, W, 3] uint8."""
    display(Picture(_png(*(np.hstack(frames) for frames in zip(*sequences, strict=True)))))


def camera_sliders(draw: Callable[[float, float, float], np.ndarray], band: CameraBand) -> list[Any]:
    """`draw` makes a picture [H, W, 3] uint8 from an elevation, an azimuth and a radius. Returns their sliders."""
    ranges = {"elevation": (*band.elevation, 5, 20), "azimuth": (-180, 180, 5, 90), "radius": (*band.radius, 0.05, 1.8)}
    sliders = [
        ipywidgets.FloatSlider(start, min=low, max=high, step=step, description=name, continuous_update=False)
        for name, (low, high, step, start) in ranges.items()
    ]
    picture = ipywidgets.Image()

    def redraw(_change: Any = None) -> None:
        picture.value = _png(draw(*(slider.value for slider in sliders)))

    for slider in sliders:
        slider.observe(redraw, "value")
    redraw()
    # Readers with no kernel get the still picture in the widget's place.
    bundle = ipywidgets.VBox([*sliders, picture])._repr_mimebundle_()
    display(bundle | {"image/png": bytes(picture.value), "text/plain": "<camera sliders>"}, raw=True)
    return sliders
