"""Colour that may change from photo to photo, but too simply to paint in a distractor."""

import torch
from torch import Tensor, nn

from viewaudit.splatting.cpu.harmonics import DC
from viewaudit.splatting.training import Plugin, Step

CODE_SIZE = 64


class Appearance(Plugin):
    """The paper's "GLO": each photo's code gives one gain and one offset per channel, the same for every Gaussian.

    New views use the mean over the training photos, so nothing is fitted to a test image.
    """

    optimizer: torch.optim.Optimizer

    def __init__(self, views: int) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(views, CODE_SIZE))
        last = nn.Linear(CODE_SIZE, 6, bias=False)
        nn.init.zeros_(last.weight)
        self.network = nn.Sequential(nn.Linear(CODE_SIZE, CODE_SIZE), nn.ReLU(), last)
        self.optimizer = torch.optim.Adam(self.parameters(), 2e-4, fused=True)

    def recolour(self, coefficients: Tensor, view: int | None) -> Tensor:
        change = self.network(self.codes).mean(dim=0) if view is None else self.network(self.codes[view])
        gain, offset = 1 + change[:3], change[3:]
        first_term = torch.eye(coefficients.shape[1], 1, device=coefficients.device)
        return torch.addcmul(first_term * offset / DC, coefficients, gain)

    def after_update(self, step: Step) -> None:
        self.optimizer.step()
        self.optimizer.zero_grad()
