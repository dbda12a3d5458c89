"""Triangulating a capture's starting points once, for every run on it."""

from pathlib import Path
from typing import Any

import numpy as np

from viewaudit.data.capture_files import CaptureFiles
from viewaudit.data.colmap import read_capture
from viewaudit.data.triangulation import triangulate

POINTS = "points.npy"


def points(files: CaptureFiles, folder: Path) -> dict[str, Any]:
    """From the training views alone."""
    found = np.stack(triangulate(read_capture(files).train))
    np.save(folder / POINTS, found)
    return {"points": found.shape[1]}
