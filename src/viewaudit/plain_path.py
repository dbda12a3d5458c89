"""The switch for the plain path: float32, and no CUDA graphs. The fast paths are audited against it."""

import os

PLAIN_VARIABLE = "VIEWAUDIT_PLAIN"


def plain() -> bool:
    return os.environ.get(PLAIN_VARIABLE, "") not in ("", "0")
