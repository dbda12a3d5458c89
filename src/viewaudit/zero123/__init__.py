"""Zero-1-to-3: one image to new views, and on to 3D by Score Jacobian Chaining."""

from viewaudit.zero123.checkpoints import load_model

__all__ = ["load_model"]
