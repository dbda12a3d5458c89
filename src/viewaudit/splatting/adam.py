"""Adam for many small steps."""

from typing import Any

import torch


class Adam(torch.optim.Optimizer):
    """torch's fused Adam kernel, called directly: the checks round it take longer than a small scene's update."""

    def __init__(self, parameters: Any, lr: float = 1e-3, eps: float = 1e-8) -> None:
        super().__init__(parameters, {"lr": lr, "eps": eps, "fused": True})  # "fused" keeps `step` on the device

    @torch.no_grad()
    def update(self) -> None:
        """Steps the parameters that have gradients, and clears those."""
        (group,) = self.param_groups
        if not (parameters := [p for p in group["params"] if p.grad is not None]):
            return
        for p in parameters:
            if not self.state[p]:
                self.state[p] = {"step": p.new_zeros(()), "mean": torch.zeros_like(p), "square": torch.zeros_like(p)}
        steps, means, squares = ([self.state[p][name] for p in parameters] for name in ("step", "mean", "square"))
        gradients = [p.grad.contiguous() for p in parameters]
        torch._foreach_add_(steps, 1)
        torch._fused_adam_(
            *(parameters, gradients, means, squares, [], steps),
            **{"lr": group["lr"], "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": group["eps"]},
            amsgrad=False,
            maximize=False,
        )
        for p in parameters:
            p.grad = None
