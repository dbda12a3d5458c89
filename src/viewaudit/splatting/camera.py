"""A view's camera on the device. Making one copies from the host and waits, so a loop makes them beforehand."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from viewaudit.data.captures import View


class Camera(NamedTuple):
    viewmats: Tensor  # [1, 4, 4]
    Ks: Tensor  # [1, 3, 3]
    centre: Tensor  # [3]
    width: int
    height: int

    @classmethod
    def of(cls, view: View, device: torch.device) -> Self:
        arrays = view.viewmat[None], view.K[None], np.linalg.inv(view.viewmat)[:3, 3]
        viewmats, Ks, centre = (torch.tensor(array, dtype=torch.float32, device=device) for array in arrays)
        return cls(viewmats, Ks, centre, view.image.shape[1], view.image.shape[0])
