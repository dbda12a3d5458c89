"""One reset of view-dependent colour, where distractors that leaked in early would otherwise survive."""

import torch

from viewaudit.splatting.training import Plugin, Step

RESET_VALUE = 0.001


class HarmonicsReset(Plugin):
    """The paper sets the coefficients. The released code only caps them, which leaves the negative ones."""

    def __init__(self, at_step: int, cap_only: bool) -> None:
        super().__init__()
        self.at_step, self.cap_only = at_step, cap_only

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        if step.number == self.at_step:
            higher = step.gaussians.params["shN"]
            higher.clamp_(None if self.cap_only else RESET_VALUE, RESET_VALUE)
            for name, moment in step.gaussians.optimizers["shN"].state.get(higher, {}).items():
                if name != "step":
                    moment.zero_()
