"""The gradient of one batch, from several processes that each work through their share in passes."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from math import ceil
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from viewaudit.processes import count_from_environment

MICRO_BATCH_VARIABLE = "VIEWAUDIT_MICRO_BATCH"
ACTIVATION_SHARE = 0.75  # of the spare memory. The rest is for the backward pass, workspaces and fragmentation


class Objective(nn.Module):
    """A mean loss over samples, as the `forward` that distributed training hooks into."""

    def __init__(self, model: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, *batch: Tensor) -> Tensor:
        return self.loss(*batch)


def saved_bytes(objective: Objective, batch: Sequence[Tensor]) -> int:
    """What a forward pass keeps for the backward pass, beyond the weights."""
    storages = {}

    def keep(tensor: Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda packed: packed):
        objective(*batch)
    weights = {weight.untyped_storage().data_ptr() for weight in objective.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in weights)


def spare_bytes(device: torch.device, processes: int) -> int:
    """The CPU's figure ignores what is in use just now, so that a resumed run splits its batches as before."""
    if device.type != "cuda":
        return psutil.virtual_memory().total * 3 // 4 // processes
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def largest_micro_batch(objective: Objective, pair: Sequence[Tensor], processes: int) -> int:
    """How many samples fit in one pass, judged from a batch of two, before the optimisers have any state."""
    if asked := count_from_environment(MICRO_BATCH_VARIABLE):
        return asked
    one, two = (saved_bytes(objective, [part[:size] for part in pair]) for size in (1, 2))
    # Gradients, Adam's two moments, and with several processes the buckets in which gradients are summed.
    to_come = (3 + (processes > 1)) * sum(weight.nbytes for weight in objective.parameters() if weight.requires_grad)
    room = ACTIVATION_SHARE * (spare_bytes(pair[0].device, processes) - to_come - one)
    return max(1, int(room / (two - one)))


class Accumulation:
    """Each pass is weighted by its size, so any split gives the whole batch's gradient."""

    def __init__(self, objective: Objective, batch_size: int, micro_batch: int, accelerator: Any = None) -> None:
        rank, count = (accelerator.process_index, accelerator.num_processes) if accelerator else (0, 1)
        start, stop = (batch_size * index // count for index in (rank, rank + 1))
        # A process with no share must still join the sum, so it takes one sample and gives it no weight.
        self.share = slice(start, max(stop, start + 1))
        self.scale = count if stop > start else 0  # the processes' gradients are averaged
        self.batch_size = batch_size
        self.passes = ceil((self.share.stop - start) / micro_batch)
        self.accelerator = accelerator
        self.objective = accelerator.prepare(objective) if accelerator else objective

    def backward(self, *share: Tensor) -> Tensor:
        """Adds the whole batch's gradient to the weights', and returns its loss."""
        accelerator, losses = self.accelerator, []
        for number, batch in enumerate(zip(*(part.tensor_split(self.passes) for part in share), strict=True), 1):
            with accelerator.no_sync(self.objective) if accelerator and number < self.passes else nullcontext():
                loss = self.objective(*batch) * (len(batch[0]) * self.scale / self.batch_size)
                loss.backward()
            losses.append(loss.detach())
        total = torch.stack(losses).sum()
        return accelerator.reduce(total, "mean") if accelerator else total
