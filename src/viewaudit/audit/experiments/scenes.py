"""Tracing a built-in scene into a COLMAP folder, which is then read as any user's capture is."""

from pathlib import Path
from typing import Any

from viewaudit.data.colmap import write_capture
from viewaudit.data.tabletop import Tabletop, tabletop_capture

CAPTURE = "tabletop"


def tabletop(config: Tabletop, folder: Path) -> dict[str, Any]:
    capture = tabletop_capture(config)
    write_capture(folder / CAPTURE, capture.train + capture.test + capture.clean, capture.points, capture.point_colours)
    return {"occlusion": capture.occlusion}
