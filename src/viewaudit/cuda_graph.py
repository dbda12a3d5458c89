"""Replaying a whole step as one CUDA graph. A small network or batch is otherwise bound by kernel launches."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

EAGER_CALLS = 3  # compilation and the optimisers' first allocations must be over before capture
POOLED_STREAMS = 32  # torch.cuda.Stream() hands out so many in turn

_streams: WeakKeyDictionary["GraphedStep", torch.cuda.Stream] = WeakKeyDictionary()
_lock = threading.RLock()


def _own_stream(owner: "GraphedStep") -> torch.cuda.Stream | None:
    """One that no other live graph has. Graphs of one stream share a cuBLAS workspace, which dies with the first."""
    with _lock:
        taken = {stream.cuda_stream for stream in _streams.values()}
        for _ in range(POOLED_STREAMS):
            if (stream := torch.cuda.Stream()).cuda_stream not in taken:
                _streams[owner] = stream
                return stream
    return None


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A process can capture one graph at a time, and collecting another meanwhile would spoil it."""
    with _lock:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


class GraphedStep:
    """Calls `step` once a call, on copies of tensors of fixed shapes. The next call overwrites the tensor returned.

    Only its kernels are replayed: `step` must not read from the device or copy to it, and its Python values are frozen.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self.step = step
        self.calls = 0
        self.inputs: list[Tensor] = []
        self.stream: torch.cuda.Stream | None = None
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        with torch.cuda.device(inputs[0].get_device() if inputs else -1):  # -1: the current one
            if not self.calls:
                self.inputs, self.stream = [tensor.detach().clone() for tensor in inputs], _own_stream(self)
            self._take(inputs)
            self.calls += 1
            if self.stream is None:
                return self.step(*self.inputs)
            if self.calls <= EAGER_CALLS:
                return self._warm_up(self.stream)
            self.graph = self.graph or self._capture()
            self.graph.replay()
            return self.output

    def _take(self, inputs: tuple[Tensor, ...]) -> None:
        expected, found = ([(tensor.shape, tensor.dtype) for tensor in own] for own in (self.inputs, inputs))
        if found != expected:  # a copy would broadcast or round them in silence
            raise ValueError(f"This graph takes {expected}, not {found}.")
        for own, given in zip(self.inputs, inputs, strict=True):
            own.copy_(given.detach())

    def _warm_up(self, stream: torch.cuda.Stream) -> Tensor:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            output = self.step(*self.inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return output

    def _capture(self) -> torch.cuda.CUDAGraph:
        """Other threads may pin memory meanwhile, which the default mode forbids."""
        graph = torch.cuda.CUDAGraph()
        with _undisturbed(), torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            self.output = self.step(*self.inputs)
        return graph
