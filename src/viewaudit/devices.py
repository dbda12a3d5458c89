"""Where tensors live, and in which precision networks run."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from viewaudit.plain_path import plain


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_gpu(device: torch.device) -> bool:
    return device.type == "cuda" and not plain()


def has_fast_float16(device: torch.device) -> bool:
    """Tensor cores came with compute capability 7, but not to its GTX cards."""
    return fast_gpu(device) and (gpu := torch.cuda.get_device_properties(device)).major >= 7 and "GTX" not in gpu.name


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_properties(device).major >= 8
    else:  # processors with AMX have these instructions too. ARM's stay in float32
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native and not plain(), cache_enabled=False)


def full_precision() -> Any:
    """For metrics: cuDNN would otherwise round a convolution's inputs to ten bits."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """From the host. An ordinary copy would first wait for the GPU to finish all that it has been given."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def sum_side_by_side(first: Callable[[], Tensor], second: Callable[[], Tensor], device: torch.device) -> Tensor:
    """`first() + second()`, which a GPU works on at once. Neither may write what the other reads."""
    if not fast_gpu(device):
        return first() + second()
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        one = first()
    other = second()
    main.wait_stream(side)
    return one + other


def step_generator(seed: int, step: int, device: torch.device) -> torch.Generator:
    """Randomness that depends on the step alone, so that a resumed run repeats an unbroken one."""
    return torch.Generator(device).manual_seed(seed * 1_000_003 + step)


def keep_freed_memory() -> None:
    """Spares a loop over tensors of a few megabytes from faulting their pages in again at every step.

    glibc hands freed memory back to the system until it has seen one large block freed. Elsewhere this does nothing.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
