"""Colour that may change from photo to photo. New views use the mean, so nothing is fitted to a test image."""

from functools import cache

import torch
from torch import Tensor, nn

from viewaudit.splatting.adam import Adam
from viewaudit.splatting.cpu.harmonics import DC
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.training import Plugin, Step

CODE_SIZE = 64
RATE = 2e-4
FREE_RATE, FREE_WAVES, FREE_FREQUENCY = 2e-4, 64, 12.0  # the last in radians for each unit of the scene's scale


class Appearance(Plugin):
    """The paper's "GLO": each photo's code gives one gain and one offset per channel, the same for every Gaussian.

    That is too simple to paint in a distractor.
    """

    optimizer: Adam

    def __init__(self, views: int) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(views, CODE_SIZE))
        last = nn.Linear(CODE_SIZE, 6, bias=False)
        nn.init.zeros_(last.weight)
        self.network = nn.Sequential(nn.Linear(CODE_SIZE, CODE_SIZE), nn.ReLU(), last)
        self.optimizer = Adam(self.parameters(), RATE)

    def recolour(self, coefficients: Tensor, gaussians: Gaussians, view: int | None) -> Tensor:
        change = self.network(self.codes).mean(dim=0) if view is None else self.network(self.codes[view])
        extra_gain, offset = change.split(3)
        first_term = _first_term(coefficients.shape[1], coefficients.device)
        return torch.addcmul(first_term * offset, coefficients, 1 + extra_gain)

    def after_update(self, step: Step) -> None:
        self.optimizer.update()


class FreeAppearance(Plugin):
    """For comparison: each photo adds a colour field of its own over the scene, so it *can* paint in a distractor."""

    optimizer: Adam
    frequencies: Tensor

    def __init__(self, views: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", FREE_FREQUENCY * torch.randn(3, FREE_WAVES))
        self.amplitudes = nn.Parameter(torch.zeros(views, 2 * FREE_WAVES, 3))
        self.optimizer = Adam(self.parameters(), FREE_RATE)

    def recolour(self, coefficients: Tensor, gaussians: Gaussians, view: int | None) -> Tensor:
        phases = gaussians.params["means"].detach() @ (self.frequencies / gaussians.scene_scale)
        amplitudes = self.amplitudes.mean(dim=0) if view is None else self.amplitudes[view]
        offsets = phases.sin() @ amplitudes[:FREE_WAVES] + phases.cos() @ amplitudes[FREE_WAVES:]
        return torch.addcmul(coefficients, _first_term(coefficients.shape[1], coefficients.device), offsets[:, None])

    def after_update(self, step: Step) -> None:
        self.optimizer.update()


@cache
def _first_term(terms: int, device: torch.device) -> Tensor:
    """[K, 1]: the coefficients that add 1 to a colour, seen from any side."""
    return torch.eye(terms, 1, device=device) / DC


APPEARANCES = {"glo": Appearance, "free": FreeAppearance}
