"""Running a mask's many tiny kernels as one launch."""

from collections.abc import Callable

import torch
from torch import Tensor

from viewaudit.cuda_graph import GraphedStep
from viewaudit.plain_path import plain

MAX_GRAPHS = 2  # landscape and portrait. Each holds its own memory, and every photo may have a size of its own


def replayed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """On a GPU, `function` as a CUDA graph for the first shapes that it meets. Each call may overwrite the last result.

    It must draw nothing at random, change its state only in place, and read no Python value that changes.
    """
    graphs: dict[tuple[torch.Size, ...], GraphedStep] = {}

    def call(*inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda or plain():
            return function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device_of(inputs[0]):
            if shapes not in graphs and len(graphs) < MAX_GRAPHS:
                graphs[shapes] = GraphedStep(function)
            return graphs.get(shapes, function)(*inputs)

    return call
