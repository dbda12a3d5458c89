"""Enough of CUDA's streams and graphs, on the CPU or the meta device, to run the code that uses them."""

import gc
from contextlib import contextmanager, nullcontext
from itertools import cycle
from types import SimpleNamespace
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from viewaudit import cuda_graph, devices, half_copies
from viewaudit.zero123 import field

aten = torch.ops.aten
READS = {aten._local_scalar_dense, aten.is_nonzero, aten.equal, aten.nonzero, aten.masked_select}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
PRODUCTS = {aten.convolution, aten.convolution_backward, aten.addmm, aten.mm, aten.bmm}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class NoLists(TorchFunctionMode):
    """Python's numbers reach the meta device without passing the dispatcher."""

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_meta:
            assert function not in (torch.tensor, torch.Tensor.new_tensor), "numbers were copied to the device"
            if function is torch.Tensor.__getitem__:
                indices = args[1] if isinstance(args[1], tuple) else args[1:]
                assert not any(isinstance(index, list) for index in indices), "a list was copied to the device"
        return result


class Launches(TorchDispatchMode):
    launches = 0

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        given, kind = tensors(args), op.overloadpacket
        on_gpu = any(tensor.is_meta for tensor in given)
        assert not (on_gpu and kind in READS), f"{op} reads from the device"
        if on_gpu and kind in INDEXING:
            assert all(own.is_meta and own.dtype != torch.bool for own in tensors(args[1])), f"{op} waits for an index"
        result = op(*args, **kwargs or {})
        if kind in (aten._to_copy, aten.copy_) and len({own.device for own in tensors([args, result])}) > 1:
            assert kwargs.get("non_blocking"), f"{op} waits for a copy"
        self.launches += on_gpu and not op.is_view
        return result


@contextmanager
def never_waiting():
    """With the meta device as the GPU: fails on whatever makes the host wait for it. Counts what the host launches."""
    with NoLists(), Launches() as host:
        yield host


class QuickFloat16(TorchDispatchMode):
    """Sums products in float32 and rounds the result, as tensor cores do. A CPU's own are very slow in float16."""

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        if op.overloadpacket in PRODUCTS and args[0].dtype == torch.float16:
            result = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {})
            return tree_map_only(torch.Tensor, torch.Tensor.half, result)
        return op(*args, **kwargs or {})


class Recording(TorchDispatchMode):
    def __init__(self, kernels):
        super().__init__()
        self.kernels = kernels

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        assert op.overloadpacket not in {*READS, aten.lift_fresh}, f"a graph cannot hold {op}"
        result = op(*args, **kwargs or {})
        if not op.is_view and torch.Tag.inplace_view not in op.tags:
            self.kernels.append((op, *tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))))
        return result


class Graph:
    """As CUDA's, it repeats the same kernels on the same memory, and runs no Python. But capture runs them too."""

    def __init__(self):
        self.kernels = []

    @torch.no_grad()
    def replay(self):
        for op, args, kwargs, result in self.kernels:
            if not any(own.is_meta for own in tensors(result)):
                for old, new in zip(tensors(result), tensors(op(*args, **kwargs)), strict=True):
                    old.data.copy_(new)


def pretend_gpu(monkeypatch, half=torch.float16):
    """Until the plain path is asked for. Returns the live graphs, and the stream of each capture so far."""
    seen = SimpleNamespace(graphs=WeakSet(), captures=[])
    streams = cycle([SimpleNamespace(cuda_stream=n, wait_stream=lambda _: None) for n in range(32)])
    default = SimpleNamespace(wait_stream=lambda _: None)

    @contextmanager
    def capture(graph, stream, capture_error_mode):
        assert (capture_error_mode, gc.isenabled()) == ("thread_local", False)
        seen.graphs.add(graph)
        seen.captures.append(stream.cuda_stream)
        with Recording(graph.kernels):
            yield

    stand_ins = {"CUDAGraph": Graph, "graph": capture, "stream": nullcontext, "device": nullcontext}
    stand_ins |= {"Stream": lambda *_: next(streams), "current_stream": lambda *_: default}
    cuda = SimpleNamespace(**stand_ins, is_available=lambda: False)
    for module in (cuda_graph, devices):  # torch itself keeps the real ones
        monkeypatch.setattr(module, "torch", SimpleNamespace(**vars(torch) | {"cuda": cuda}))
    monkeypatch.setattr(devices, "_side_stream", cuda.Stream)
    monkeypatch.setattr(cuda_graph, "_streams", type(cuda_graph._streams)())
    for module, name in ((devices, "fast_gpu"), (field, "fast_gpu"), (half_copies, "has_fast_float16")):
        monkeypatch.setattr(module, name, lambda _: not devices.plain())
    monkeypatch.setattr(half_copies, "HALF", half)
    return seen
