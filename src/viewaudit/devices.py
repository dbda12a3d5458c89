"""Where tensors live, and in which precision networks run."""

from typing import Any

import torch


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=False)


def full_precision() -> Any:
    """For metrics: cuDNN would otherwise round a convolution's inputs to ten bits."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def step_generator(seed: int, step: int, device: torch.device) -> torch.Generator:
    """Randomness that depends on the step alone, so that a resumed run repeats an unbroken one."""
    return torch.Generator(device).manual_seed(seed * 1_000_003 + step)


def keep_freed_memory() -> None:
    """Spares a loop over tensors of a few megabytes from faulting their pages in again at every step.

    glibc hands freed memory back to the system until it has seen one large block freed. Elsewhere this does nothing.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
