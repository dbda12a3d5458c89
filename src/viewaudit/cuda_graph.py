"""Replaying a whole training step as one CUDA graph. A small network is otherwise bound by kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_CALLS = 3  # compilation and the optimisers' first allocations must be over before capture


class GraphedStep:
    """Calls `step` on tensors of fixed shapes. The tensor returned is overwritten by the next call."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self.step = step
        self.calls = 0
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= EAGER_CALLS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                output = self.step(*inputs)
            torch.cuda.synchronize()
            return output
        if self.calls == EAGER_CALLS + 1:
            self.inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.output = self.step(*self.inputs)
        torch._foreach_copy_(self.inputs, list(inputs))
        self.graph.replay()
        return self.output
