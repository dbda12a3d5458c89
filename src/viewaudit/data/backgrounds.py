"""Telling a photo's object from its background with rembg, on this machine."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from viewaudit.errors import UserError
from viewaudit.networks import BIREFNET, hub_file


def find_network() -> Path:
    return hub_file(BIREFNET, "onnx/model.onnx")


def object_mask(photo: Image.Image, path: Path) -> np.ndarray:
    """[H, W] uint8, which is 255 on the object."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reports to its makers unless told before import
    try:
        import onnxruntime  # first, since rembg ends the process if it is missing
        from rembg.sessions.birefnet_general_lite import BiRefNetSessionGeneralLite
    except ImportError as error:
        raise UserError(
            f'{path} has a background. To have it removed, install the background extra: pip install "rembg[cpu]". '
            "Or cut the object out yourself, onto transparency or plain white."
        ) from error
    network = find_network()

    class Session(BiRefNetSessionGeneralLite):
        @classmethod
        def download_models(cls) -> Path:
            return network

    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = False  # it would hold on to memory, for a second photo that never comes
    try:
        session = Session(Session.name(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise UserError(f"Cannot load the network {network}. Delete it, and get it again: {error}") from error
    with np.errstate(over="ignore"):  # in rembg's sigmoid, where it is harmless
        return np.array(session.predict(photo)[0])
