"""Training on pairs of views of one object. The base stage and fine-tuning share this loop."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from viewaudit.data.views import ObjectViews
from viewaudit.devices import keep_freed_memory, step_generator
from viewaudit.errors import require_positive
from viewaudit.progress import progress
from viewaudit.resume import ResumeFile
from viewaudit.zero123.cuda_graph import GraphedStep
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.muon import Muon
from viewaudit.zero123.schedule import TRAINING_STEPS

FULL_BATCH = 512  # the rates are for this batch. A smaller one is noisier, so it lowers them by the square root.


@dataclass(frozen=True)
class TrainingConfig:
    steps: int
    batch_size: int
    seed: int = 0
    matrix_rate: float = 1.5e-3  # Muon, for the hidden matrices and convolutions
    rate: float = 1e-3  # AdamW, for the rest
    projection_rate: float = 3e-3
    weight_decay: float = 0.04
    warm_up_steps: int = 200  # at most a tenth of the run
    decay_share: float = 0.4  # the rates fall linearly to zero over this last share of the run
    ema_decay: float = 0.999
    compile: bool = False  # worth its minute or two only for long runs on a GPU

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, batch_size=self.batch_size)

    def rate_factor(self, step: int) -> float:
        warm_up = min(self.warm_up_steps, self.steps / 10)
        schedule = min((step + 1) / warm_up, 1, (1 - step / self.steps) / self.decay_share)
        return schedule * min(1, self.batch_size / FULL_BATCH) ** 0.5


def draw_batch(model: ViewModel, images: Tensor, orbits: Tensor, size: int, generator: torch.Generator) -> list[Tensor]:
    """The arguments of `model.loss`, from images [N, V, H, W, 3] uint8 and orbits [N, V, 3]."""
    random: dict[str, Any] = {"generator": generator, "device": images.device}
    count, views = orbits.shape[:2]
    objects = torch.randint(count, (size,), **random)
    source = torch.randint(views, (size,), **random)
    target = (source + torch.randint(1, views, (size,), **random)) % views
    sources, targets = (images[objects, view].permute(0, 3, 1, 2) / 255 for view in (source, target))
    moves = orbits[objects, target] - orbits[objects, source]
    timesteps = torch.randint(TRAINING_STEPS, (size,), **random)
    noise = torch.randn(size, *model.codec.encode(targets[:1]).shape[1:], **random)
    return [sources, targets, moves, timesteps, noise, torch.rand(size, **random)]


def _optimisers(model: ViewModel, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    hidden, projection, rest = [], [], []
    for name, parameter in model.named_parameters():
        if name.startswith("projection"):
            projection.append(parameter)
        elif parameter.ndim > 1 and not name.startswith(("unet.conv_in", "unet.conv_out", "encoder.0.")):
            hidden.append(parameter)
        else:
            rest.append(parameter)

    def group(parameters: list[torch.nn.Parameter], rate: float) -> dict[str, Any]:
        return {"params": parameters, "lr": torch.tensor(rate, device=model.device), "peak_lr": rate}

    groups = [group(rest, config.rate), group(projection, config.projection_rate)]
    on_gpu = model.device.type == "cuda"
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True, capturable=on_gpu)
    muon = Muon(hidden, torch.tensor(config.matrix_rate, device=model.device), config.weight_decay)
    for muon_group in muon.param_groups:
        muon_group["peak_lr"] = config.matrix_rate
    return [adam, muon]


def train(
    model: ViewModel, data: ObjectViews, config: TrainingConfig, resume: ResumeFile | None = None
) -> tuple[ViewModel, Tensor]:
    """Train `model` in place. Returns the moving average of its weights, and the loss at each step [steps]."""
    keep_freed_memory()
    device, resume = model.device, resume or ResumeFile(None)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    images, orbits = torch.from_numpy(data.images).to(device), torch.from_numpy(data.orbits).float().to(device)
    average, optimisers = copy.deepcopy(model), _optimisers(model, config)
    weights: list[Tensor] = list(model.parameters())
    averages: list[Tensor] = list(average.parameters())
    stateful: list[Any] = [model, average, *optimisers]
    losses, done = torch.zeros(config.steps, device=device), 0
    if saved := resume.load(device):
        losses, done = saved["losses"], saved["done"]
        for part, state in zip(stateful, saved["states"], strict=True):
            part.load_state_dict(state)
    loss_of = torch.compile(model.loss, dynamic=False) if config.compile else model.loss

    def update(*batch: Tensor) -> Tensor:
        model.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        for optimiser in optimisers:
            optimiser.step()
        return loss.detach()

    def snapshot() -> dict[str, Any]:
        return {"states": [part.state_dict() for part in stateful], "losses": losses, "done": done}

    take_step = GraphedStep(update) if device.type == "cuda" else update
    for step in progress(range(done, config.steps), "training", config.steps, done):
        for group in (group for optimiser in optimisers for group in optimiser.param_groups):
            group["lr"].fill_(group["peak_lr"] * config.rate_factor(step))
        batch = draw_batch(model, images, orbits, config.batch_size, step_generator(config.seed, step, device))
        losses[step] = take_step(*batch)
        with torch.no_grad():
            torch._foreach_lerp_(averages, weights, 1 - min(config.ema_decay, (2 + step) / (11 + step)))
        done = step + 1
        resume.save_if_due(snapshot)
    return average.eval(), losses.cpu()
