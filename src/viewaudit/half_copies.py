"""Frozen networks on a GPU: a float16 copy of each, and the CUDA graphs that run on it.

Not bfloat16, whose rounding is eight times coarser: guidance multiplies the rounding of a difference by up to 100.
"""

import copy
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from viewaudit.cuda_graph import GraphedStep
from viewaudit.devices import has_fast_float16
from viewaudit.errors import UserError
from viewaudit.plain_path import PLAIN_VARIABLE

HALF = torch.float16
KEPT_GRAPHS = 4  # for each network. Each holds the memory of its activations


class HalfCopy:
    def __init__(self, original: nn.Module) -> None:
        halves = {id(weight): nn.Parameter(weight.detach().to(HALF), False) for weight in original.parameters()}
        self.weights: list[Tensor] = list(halves.values())
        network = copy.deepcopy(original, halves)
        self.network: Any = network
        self.graph_of = lru_cache(KEPT_GRAPHS)(lambda function, _shapes: GraphedStep(partial(function, network)))

    def replay(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """`function(network, *inputs)`, as float32. It must depend on nothing else, as later calls reuse its graph."""
        graph = self.graph_of(function, tuple((tensor.shape, tensor.dtype) for tensor in inputs))
        # A graph outlives its first caller, so it takes on none of that caller's modes.
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cuda", enabled=False):
            return graph(*inputs).to(torch.float32, copy=True)


# Not in the networks themselves, so that copying or saving one leaves these behind.
_copies: WeakKeyDictionary[nn.Module, HalfCopy] = WeakKeyDictionary()


def _layout(weights: list[Any]) -> list[Any]:
    return [(weight.shape, weight.device) for weight in weights]


def half_copy(network: nn.Module, adapt: Callable[[nn.Module], None] | None = None) -> HalfCopy | None:
    """With the weights that the network has now. None where float16 is no faster. `adapt` changes a new copy.

    Nothing tells of a change to the weights in place, so each call casts them again, into the memory the graphs read.
    """
    weights: list[Tensor] = list(network.parameters())
    if not weights or not has_fast_float16(weights[0].device):
        return None
    with torch.inference_mode(False), torch.no_grad():
        if network in _copies and _layout(_copies[network].weights) == _layout(weights):
            torch._foreach_copy_(_copies[network].weights, weights)
        else:
            _copies[network] = HalfCopy(network)
            if adapt:
                adapt(_copies[network].network)
    return _copies[network]


def forget_copies(*networks: nn.Module) -> None:
    for network in networks:
        _copies.pop(network, None)


def require_no_overflow(result: Tensor) -> Tensor:
    if has_fast_float16(result.device) and not result.isfinite().all():
        raise UserError(f"The result is not finite. If float16 overflowed, {PLAIN_VARIABLE}=1 runs in float32.")
    return result
