"""Fine-tuning at the paper's size on one GPU, with random weights: `train` on cached latents, against a plain loop."""

import gc
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from timing import heading

from viewaudit.resume import ResumeFile
from viewaudit.zero123.config import PAPER_MODEL, ModelConfig
from viewaudit.zero123.latent_cache import CachedViews, record_type
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.training import PAPER_TRAINING, train

COMMAND = "python benchmarks/gpu_finetuning.py"
TARGET = 400  # samples/s on an H100, where the plain loop gave 78.5
PLAIN_BATCH, WARM_UP_STEPS = 96, 2
PLAIN = f"plain: float32, VAE in the loop, no CLIP, batch {PLAIN_BATCH}"
OURS = {
    f"ours, as in a short run: batch {PAPER_TRAINING.batch_size:,}": False,
    f"ours, as in a long run: batch {PAPER_TRAINING.batch_size:,}, compiled": True,
}


class Stopwatch(ResumeFile):
    """Told of each step as a resume file is. It waits for the device only where the timing starts and ends."""

    def __init__(self, device: torch.device, steps: int) -> None:
        super().__init__(None)
        self.device, self.steps, self.done, self.times = device, steps, 0, []

    def save_if_due(self, state: Callable[[], dict] = dict) -> None:
        self.done += 1
        if self.done in (WARM_UP_STEPS, WARM_UP_STEPS + self.steps):
            torch.get_device_module(self.device).synchronize()
            self.times.append(time.perf_counter())

    def rate(self, batch_size: int) -> float:
        return self.steps * batch_size / (self.times[1] - self.times[0])


def plain_rate(config: ModelConfig, device: torch.device, batch_size: int, steps: int) -> float:
    """Samples/s of diffusers' networks as they come, on images that are on the device already."""
    from diffusers import AutoencoderKL, UNet2DConditionModel

    with device:
        vae = AutoencoderKL(**config.vae).requires_grad_(False)
        unet = UNet2DConditionModel(**config.unet, in_channels=8, cross_attention_dim=config.token_size)
        sources, targets = 2 * torch.rand(2, batch_size, 3, config.image_size, config.image_size) - 1
        tokens, timesteps = torch.randn(batch_size, 1, config.token_size), torch.randint(1000, (batch_size,))
    optimiser, watch = torch.optim.AdamW(unet.parameters(), 1e-4), Stopwatch(device, steps)
    for _ in range(WARM_UP_STEPS + steps):
        optimiser.zero_grad()
        clean = vae.config.scaling_factor * vae.encode(targets).latent_dist.sample()
        noise = torch.randn_like(clean)
        stacked = torch.cat([0.6 * clean + 0.8 * noise, vae.encode(sources).latent_dist.mean], dim=1)
        (unet(stacked, timesteps, tokens).sample - noise).square().mean().backward()
        optimiser.step()
        watch.save_if_due()
    return watch.rate(batch_size)


def our_rate(config: ModelConfig, device: torch.device, batch_size: int, steps: int, compiled: bool) -> float:
    """Samples/s of `train`, with its reading, accumulation, optimiser and moving average."""
    records, rng = np.empty((batch_size, 12), record_type(config)), np.random.default_rng(0)
    for name in records.dtype.names:
        records[name] = rng.random(records[name].shape, np.float32)
    recipe = replace(PAPER_TRAINING, steps=WARM_UP_STEPS + steps, batch_size=batch_size, compile=compiled)
    model, watch = ViewModel(config).to(device), Stopwatch(device, steps)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "latents.npy"), records)
        _, losses = train(model, CachedViews(path, len(records), config), recipe, watch)
    assert losses.isfinite().all()
    return watch.rate(batch_size)


def report(config: ModelConfig, device: torch.device, plain_batch: int, batch_size: int, rows: dict[str, bool]) -> None:
    plain = plain_rate(config, device, plain_batch, steps=8)
    print(f"{PLAIN}: {plain:.1f} samples/s", flush=True)
    for row, compiled in rows.items():
        gc.collect()  # the previous contender's networks
        rate = our_rate(config, device, batch_size, 5, compiled)
        print(f"{row}: {rate:.1f} samples/s, {rate / plain:.2f} times plain; target {TARGET} on an H100", flush=True)


if __name__ == "__main__":
    heading(__doc__)
    if torch.cuda.is_available():
        report(PAPER_MODEL, torch.device("cuda"), PLAIN_BATCH, PAPER_TRAINING.batch_size, OURS)
    else:
        for row in (PLAIN, *OURS):
            print(f"{row}: not measured: no GPU. Run `{COMMAND}`")
