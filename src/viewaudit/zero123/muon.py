"""Muon: momentum, orthogonalised. torch's own takes no convolutions, and works through matrices one at a time."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from viewaudit.devices import mixed_precision


def orthogonalise(matrices: Tensor) -> Tensor:
    """[K, rows, columns], with all singular values brought near 1 by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with mixed_precision(matrices.device):
        for _ in range(5):
            gram = result @ result.mT
            result = torch.baddbmm(
                result, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), result, beta=3.4445
            )
    return result.float()


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's size, so the two can share a rate. `lr` is a tensor, for CUDA graphs."""

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: float, momentum: float = 0.95) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            if not parameters:
                continue
            gradients = torch.stack([parameter.grad for parameter in parameters])
            state = self.state[parameters[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, 1 - group["momentum"])
            nesterov = gradients.lerp(state["momentum"], group["momentum"]).flatten(2)
            updates = orthogonalise(nesterov).reshape(gradients.shape) * 0.2 * max(nesterov.shape[1:]) ** 0.5
            weights = torch.stack(parameters)
            weights -= group["lr"] * (updates + group["weight_decay"] * weights)
            torch._foreach_copy_(parameters, weights.unbind())
