"""Adam for many small steps."""

from collections.abc import Iterable
from typing import Any

import torch


class Adam(torch.optim.Optimizer):
    """torch's fused Adam kernel, called directly: the checks round it take longer than a small scene's update."""

    def __init__(self, parameters: Any, lr: float = 1e-3, eps: float = 1e-8) -> None:
        super().__init__(parameters, {"lr": lr, "eps": eps, "fused": True})  # "fused" keeps `step` on the device

    def update(self) -> None:
        update_together([self])


@torch.no_grad()
def update_together(optimizers: Iterable[Adam]) -> None:
    """Steps the parameters that have gradients, and clears those. It takes one launch, and one more for each rate."""
    batches = []
    for optimizer in optimizers:
        (group,) = optimizer.param_groups
        if parameters := [p for p in group["params"] if p.grad is not None]:
            for p in parameters:
                if not (state := optimizer.state[p]):
                    state.update(step=p.new_zeros(()), mean=torch.zeros_like(p), square=torch.zeros_like(p))
            batches.append((group, parameters, [optimizer.state[p] for p in parameters]))
    if batches:
        torch._foreach_add_([state["step"] for *_, states in batches for state in states], 1)
    for group, parameters, states in batches:
        steps, means, squares = ([state[name] for state in states] for name in ("step", "mean", "square"))
        torch._fused_adam_(
            *(parameters, [p.grad.contiguous() for p in parameters], means, squares, [], steps),
            **{"lr": group["lr"], "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": group["eps"]},
            amsgrad=False,
            maximize=False,
        )
        for p in parameters:
            p.grad = None
