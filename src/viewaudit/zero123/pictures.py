"""Between pictures [..., H, W, 3] uint8 and the model's images [..., 3, H, W] in [0, 1]."""

import numpy as np
import torch
from torch import Tensor

from viewaudit.data.images import to_uint8


def to_tensor(pictures: np.ndarray) -> Tensor:
    return torch.from_numpy(pictures).movedim(-1, -3) / 255


def to_pictures(images: Tensor) -> np.ndarray:
    return to_uint8(images.detach().movedim(-3, -1).cpu().numpy())
