"""Two stand-ins for a GPU: one that has shapes and sees every operation, and one that has values."""

import sys
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from gsplat.cuda._torch_impl import _spherical_harmonics
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from viewaudit.cuda_graph import EAGER_CALLS
from viewaudit.splatting import gaussians, rasterization
from viewaudit.spotless import replay

META = torch.device("meta")
TILE_COUNT = "gsplat's count of tile intersections"
aten = torch.ops.aten
_NO_KERNEL = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten._unsafe_view}


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def _by_way_of_the_host(make):
    return lambda *arguments, device=None, **options: make(*arguments, **options).to(device)


class ShapeGpu(TorchDispatchMode):
    """The meta device in a GPU's place, under gsplat's own Python. A shape that depends on values is an error.

    `waits` lists what would block the host. `launches` counts operations, which is roughly kernels.
    """

    def __init__(self, monkeypatch, tiles_per_gaussian=5):
        super().__init__()
        self.waits, self.launches, self.graphs, self.uploads = [], 0, 0, []
        self.sizes, self.peak_bytes, self.pinned = {}, 0, weakref.WeakSet()
        stream, generator = SimpleNamespace(wait_stream=lambda _: None), torch.Generator
        monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta), raising=False)
        for name in ("tensor", "as_tensor"):  # these copy to a GPU, but not to the meta device
            monkeypatch.setattr(torch, name, _by_way_of_the_host(getattr(torch, name)))
        monkeypatch.setattr(torch, "Generator", lambda _device: generator())
        monkeypatch.setattr(torch.cuda, "Stream", lambda _device: stream)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _device: stream)
        monkeypatch.setattr(torch.cuda, "stream", nullcontext)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None, raising=False)
        kernels = SimpleNamespace(_C=_ShapeKernels(self, tiles_per_gaussian))
        monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", kernels)  # importing the real one starts nvcc
        monkeypatch.setattr(replay, "GraphedStep", self._graphed)

    def _graphed(self, step):
        self.graphs += 1

        def call(*inputs):
            before, output = self.launches, step(*inputs)
            self.launches = before + len(inputs) + 1  # the copies in, and the replay
            return output

        return call

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        kwargs, given = dict(kwargs or {}), _tensors(args, kwargs)
        pinned = kwargs.pop("pin_memory", False)
        if op is aten._to_copy.default and args[0].is_meta and kwargs.get("device", META) != META:
            self.waits.append("a copy to the host")
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        if op is aten._local_scalar_dense.default and args[0].is_meta:
            self.waits.append("a number read by the host")
            return args[0].dtype == torch.bool  # checks pass, and sums are zero
        result = None if op.overloadpacket is aten._fused_adam_ else op(*args, **kwargs)
        made = [tensor for tensor in _tensors(result) if tensor.is_meta]
        if pinned:
            self.pinned.add(result.untyped_storage())
        if made and (host := [tensor for tensor in given if tensor.is_cpu and (tensor.ndim or "copy" in str(op))]):
            if kwargs.get("non_blocking") and host[0].untyped_storage() in self.pinned:
                self.uploads.append(host[0].flatten()[:8].clone())
            else:
                self.waits.append("a blocking copy from the host")
        if op is aten._linalg_check_errors.default and given[0].is_meta:
            self.waits.append("a check that an inverse exists")
        if (made or any(t.is_meta for t in given)) and not op.is_view and op.overloadpacket not in _NO_KERNEL:
            self.launches += 1
        for storage in (tensor.untyped_storage() for tensor in made):
            if id(storage) not in self.sizes:
                self.sizes[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.sizes.pop, id(storage))
        self.peak_bytes = max(self.peak_bytes, sum(self.sizes.values()))
        return result


class _ShapeKernels:
    """The outputs of gsplat 1.5.3's compiled functions."""

    CameraModelType = PINHOLE = property(lambda self: self)

    def __init__(self, gpu, tiles_per_gaussian):
        self.gpu, self.tiles_per_gaussian = gpu, tiles_per_gaussian

    def _launch(self, *outputs, kernels=1):
        self.gpu.launches += kernels
        return outputs

    def projection_ewa_3dgs_fused_fwd(self, means, *_):
        radii, *others = (means.new_empty(1, len(means), *shape) for shape in ((2,), (2,), (), (3,)))
        return self._launch(torch.empty_like(radii, dtype=torch.int32), *others, None)

    def projection_ewa_3dgs_fused_bwd(self, means, _covars, quats, scales, *_):
        return self._launch(torch.zeros_like(means), None, torch.zeros_like(quats), torch.zeros_like(scales), None)

    def spherical_harmonics_fwd(self, _degree, directions, *_):
        return self._launch(torch.empty_like(directions))[0]

    def spherical_harmonics_bwd(self, _terms, _degree, directions, coefficients, *_):
        return self._launch(torch.zeros_like(coefficients), torch.zeros_like(directions))

    def intersect_tile(self, _means2d, _radii, depths, *_):
        self.gpu.waits.append(TILE_COUNT)
        pairs = self.tiles_per_gaussian * depths.numel()
        lists = [depths.new_empty(pairs, dtype=dtype) for dtype in (torch.int64, torch.int32) * 2]  # sorted by copying
        return self._launch(torch.empty_like(depths, dtype=torch.int32), *lists[:2], kernels=12)

    def intersect_offset(self, pairs, images, columns, rows):
        return self._launch(pairs.new_empty(images, rows, columns, dtype=torch.int32))[0]

    def rasterize_to_pixels_3dgs_fwd(self, means2d, _conics, _colours, _opacities, _back, _masks, width, height, *_):
        return self._launch(*(means2d.new_empty(1, height, width, *shape) for shape in ((3,), (1,), ())))

    def rasterize_to_pixels_3dgs_bwd(self, *inputs):
        return self._launch(None, *map(torch.zeros_like, inputs[:4]))


class RecordedStep(TorchDispatchMode):
    """`GraphedStep` on the CPU. As a CUDA graph does, it repeats operations on the same memory, and runs no Python."""

    def __init__(self, step):
        super().__init__()
        self.step, self.calls, self.record = step, 0, []

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        given = tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}))
        result = op(*args, **kwargs or {})
        assert torch.Tag.nondeterministic_seeded not in op.tags
        if not op.is_view and torch.Tag.inplace_view not in op.tags:
            self.record.append((op, *given, [tensor.detach() for tensor in _tensors(result)]))
        return result

    def __call__(self, *inputs):
        self.calls += 1
        if self.calls <= EAGER_CALLS:
            return self.step(*inputs)
        if self.calls == EAGER_CALLS + 1:
            self.inputs = [tensor.clone() for tensor in inputs]
            with self:
                self.output = self.step(*self.inputs)
            return self.output
        with torch.no_grad():
            torch._foreach_copy_(self.inputs, list(inputs))
            for op, args, kwargs, outputs in self.record:
                for kept, new in zip(outputs, _tensors(op(*args, **kwargs)), strict=True):
                    kept.copy_(new)
        return self.output


@contextmanager
def value_gpu(monkeypatch, graphed=RecordedStep):
    """CPU tensors take the GPU's branches, with gsplat's PyTorch harmonics and the CPU's compositor."""

    def on_cpu(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "is_cuda", False)
            return rasterization(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        patch.setattr(gaussians, "rasterization", on_cpu)
        patch.setattr(gaussians, "compiled_gsplat", lambda: SimpleNamespace(spherical_harmonics=_spherical_harmonics))
        patch.setattr(replay, "GraphedStep", graphed)
        yield
