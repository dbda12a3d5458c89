"""Rays through pixel centres."""

import numpy as np


def pixel_rays(viewmat: np.ndarray, K: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The camera centre [3] and unit directions [H, W, 3], in world axes."""
    columns, rows = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    in_camera = np.stack([(columns - K[0, 2]) / K[0, 0], (rows - K[1, 2]) / K[1, 1], np.ones_like(rows)], axis=-1)
    directions = in_camera @ viewmat[:3, :3]
    return -viewmat[:3, :3].T @ viewmat[:3, 3], directions / np.linalg.norm(directions, axis=-1, keepdims=True)
