"""Zero-1-to-3 at the paper's size, with random weights: the default path against the plain one, float32 and eager."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from unittest import mock

import torch
from timing import heading, median_milliseconds
from torch import Tensor

from viewaudit.geometry.cameras import orbit_from_degrees
from viewaudit.plain_path import PLAIN_VARIABLE
from viewaudit.zero123.config import PAPER_MODEL, ModelConfig
from viewaudit.zero123.fitting import PAPER_SJC, Known, SjcConfig
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.sjc import reconstruct

VIEW, SJC = "one guided view of 50 steps", "one SJC step"
TARGETS = {VIEW: 5, SJC: 4}  # times faster, on an H100
WARM_UP_STEPS = 10


def random_model(config: ModelConfig, device: torch.device) -> ViewModel:
    torch.manual_seed(0)
    with device:
        model = ViewModel(config)
    model.unet.conv_out.reset_parameters()  # it starts at zero, and would hide any disagreement
    return model.to(device, memory_format=torch.channels_last).eval()


def random_image(model: ViewModel) -> Tensor:
    return torch.rand(1, 3, *[model.config.image_size] * 2, generator=torch.Generator().manual_seed(0))


def on_path(plain: bool, work: Callable[[], Tensor]) -> Tensor:
    with mock.patch.dict(os.environ, {PLAIN_VARIABLE: str(int(plain))}):
        return work()


def view_figures(model: ViewModel, steps: int, rounds: int) -> tuple[float, float, float]:
    """Milliseconds on the default path and the plain one, from image to image on the host, and the mean difference."""
    view = partial(model.generate, random_image(model), torch.tensor([[0.1, 1.0, 0.0]]), steps=steps)
    default, plain = (partial(on_path, plain, view) for plain in (False, True))
    ours, baseline = median_milliseconds(default, plain, rounds=rounds)
    return ours, baseline, (default() - plain()).abs().mean().item()


def sjc_figures(model: ViewModel, config: SjcConfig, steps: int) -> tuple[float, float, float]:
    """The same for a step, as the mean of so many after the warm-up. The difference is between the fields."""
    known = Known(random_image(model), orbit_from_degrees(20, [0], 2))
    config, times = replace(config, steps=WARM_UP_STEPS + steps), []

    def clock(step: int, field: torch.nn.Module) -> None:
        if step + 1 in (WARM_UP_STEPS, config.steps):  # not at every step: the host may run ahead, as it does in use
            field.log_gain.item()  # waits for the device
            times.append(1000 * perf_counter() / steps)

    default, plain = (on_path(plain, lambda: reconstruct(model, known, config, clock).grid) for plain in (False, True))
    return times[1] - times[0], times[3] - times[2], (default - plain).abs().mean().item()


def row(name: str, ours: float, plain: float, difference: float) -> str:
    speed = f"{ours:.1f} ms against {plain:.1f}, {plain / ours:.2f} times faster (target {TARGETS[name]})"
    return f"{name}: {speed}; the results differ by {difference:.1e} on average"


def main() -> None:
    heading(__doc__)
    if not torch.cuda.is_available():
        for name, target in TARGETS.items():
            print(f"{name} (target {target} times faster): not measured: no GPU. Run: python benchmarks/gpu_views.py")
        return
    model = random_model(PAPER_MODEL, torch.device("cuda"))
    print(row(VIEW, *view_figures(model, steps=50, rounds=7)))
    print(row(SJC, *sjc_figures(model, PAPER_SJC, steps=200)))


if __name__ == "__main__":
    main()
