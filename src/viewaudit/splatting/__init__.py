"""Plain 3D Gaussian Splatting: the renderer, the Gaussians and the training loop. It knows no mask."""

from viewaudit.splatting.renderer import rasterization

__all__ = ["rasterization"]
