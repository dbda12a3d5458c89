"""Training on pairs of views of one object. The base stage and fine-tuning share this loop, at both sizes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from viewaudit.cuda_graph import GraphedStep
from viewaudit.data.render_folders import RenderFolders
from viewaudit.data.views import ObjectViews
from viewaudit.devices import keep_freed_memory, step_generator
from viewaudit.errors import require_positive
from viewaudit.progress import progress
from viewaudit.resume import ResumeFile
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.muon import Muon
from viewaudit.zero123.schedule import TRAINING_STEPS


@dataclass(frozen=True)
class TrainingConfig:
    """The defaults are the small model's."""

    steps: int
    batch_size: int
    seed: int = 0
    matrix_rate: float | None = 1.5e-3  # Muon, for the hidden matrices and convolutions. None: AdamW takes them too
    rate: float = 1e-3  # AdamW, for the rest
    projection_rate: float = 3e-3
    full_batch: int = 512  # the rates are for this batch. A smaller one is noisier, and lowers them by the square root
    weight_decay: float = 0.04  # Muon's
    adam_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.99)
    gradient_limit: float | None = 1.0
    warm_up_steps: int = 200
    first_rate: float | None = (
        None  # the share of the rates at step 0. None: one step's worth, and a short run warms up sooner
    )
    decay_share: float = 0.4  # the rates fall linearly to zero over this last share of the run
    ema_decay: float = 0.999
    averaged: str = ""  # the moving average covers the weights whose names start so
    compile: bool = False  # worth its minute or two only for long runs on a GPU

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, batch_size=self.batch_size)

    def rate_factor(self, step: int) -> float:
        if self.first_rate is None:
            rising = (step + 1) / min(self.warm_up_steps, self.steps / 10)
        else:
            rising = self.first_rate + (1 - self.first_rate) * step / self.warm_up_steps
        falling = (1 - step / self.steps) / self.decay_share if self.decay_share else 1
        return min(rising, 1, falling) * min(1, self.batch_size / self.full_batch) ** 0.5


PAPER_TRAINING = TrainingConfig(
    steps=105_000,
    batch_size=1536,
    seed=42,
    matrix_rate=None,
    rate=1e-4,
    projection_rate=1e-3,
    full_batch=1,
    adam_decay=0.01,
    betas=(0.9, 0.999),
    gradient_limit=None,
    warm_up_steps=100,
    first_rate=1e-6,
    decay_share=0,
    ema_decay=0.9999,
    averaged="unet.",
)

# Objects [B] and a view of each [B] -> images [B, H, W, 3] uint8 and orbits [B, 3].
Fetch = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def fetcher(data: ObjectViews | RenderFolders, device: torch.device) -> Fetch:
    """Views in memory move to the device once. Folders are read a batch at a time."""

    def moved(images: Any, orbits: Any) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(images).to(device), torch.from_numpy(orbits).float().to(device)

    if isinstance(data, RenderFolders):
        return lambda objects, views: moved(*data.read(objects.tolist(), views.tolist()))
    images, orbits = moved(data.images, data.orbits)
    return lambda objects, views: (images[objects, views], orbits[objects, views])


def draw_batch(
    model: ViewModel, fetch: Fetch, counts: tuple[int, int], size: int, generator: torch.Generator
) -> list[Tensor]:
    """The arguments of `model.loss`. `counts` is the number of objects, and of the views of each."""
    random: dict[str, Any] = {"generator": generator, "device": generator.device}
    count, views = counts
    objects = torch.randint(count, (size,), **random)
    source = torch.randint(views, (size,), **random)
    target = (source + torch.randint(1, views, (size,), **random)) % views
    (sources, start), (targets, end) = fetch(objects, source), fetch(objects, target)
    timesteps = torch.randint(TRAINING_STEPS, (size,), **random)
    noise = torch.randn(size, 2 if model.config.vae else 1, *model.latent_shape, **random)
    images = (own.permute(0, 3, 1, 2) / 255 for own in (sources, targets))
    return [*images, end - start, timesteps, noise, torch.rand(size, **random)]


def optimisers_of(model: ViewModel, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    hidden: list[nn.Parameter] = []
    rest: list[nn.Parameter] = []
    projection = []
    for name, parameter in model.named_parameters():
        inner = parameter.ndim > 1 and not name.startswith(("unet.conv_in", "unet.conv_out", "encoder.0."))
        if name.startswith("projection"):
            projection.append(parameter)
        elif parameter.requires_grad:
            (hidden if inner and config.matrix_rate else rest).append(parameter)

    def group(parameters: list[nn.Parameter], rate: float) -> dict[str, Any]:
        return {"params": parameters, "lr": torch.tensor(rate, device=model.device), "peak_lr": rate}

    groups, on_gpu = [group(rest, config.rate), group(projection, config.projection_rate)], model.device.type == "cuda"
    adam = torch.optim.AdamW(groups, betas=config.betas, weight_decay=config.adam_decay, fused=True, capturable=on_gpu)
    if not hidden:
        return [adam]
    muon = Muon(hidden, torch.tensor(config.matrix_rate, device=model.device), config.weight_decay)
    for muon_group in muon.param_groups:
        muon_group["peak_lr"] = config.matrix_rate
    return [adam, muon]


def train(
    model: ViewModel, data: ObjectViews | RenderFolders, config: TrainingConfig, resume: ResumeFile | None = None
) -> tuple[ViewModel, Tensor]:
    """Train `model` in place. Returns it with the moving average of its weights, and the loss at each step [steps]."""
    keep_freed_memory()
    device, resume = model.device, resume or ResumeFile(None)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    fetch, optimisers = fetcher(data, device), optimisers_of(model, config)
    followed = {n: p for n, p in model.named_parameters() if p.requires_grad and n.startswith(config.averaged)}
    shared = {id(parameter): parameter for name, parameter in model.named_parameters() if name not in followed}
    average = copy.deepcopy(model, shared)
    weights: list[Tensor] = list(followed.values())
    averages: list[Tensor] = [average.get_parameter(name) for name in followed]
    if model.config.unet:  # the paper's activations would not fit otherwise
        model.unet.enable_gradient_checkpointing()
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
        if config.gradient_limit:
            torch.nn.utils.clip_grad_norm_(model.parameters(), config.gradient_limit)
        for optimiser in optimisers:
            optimiser.step()
        return loss.detach()

    def snapshot() -> dict[str, Any]:
        return {"states": [part.state_dict() for part in stateful], "losses": losses, "done": done}

    # CLIP's preprocessing copies from the host, which a graph cannot hold. At that size launches cost nothing anyway.
    take_step = GraphedStep(update) if device.type == "cuda" and not model.config.clip else update
    for step in progress(range(done, config.steps), "training", config.steps, done):
        for group in (group for optimiser in optimisers for group in optimiser.param_groups):
            group["lr"].fill_(group["peak_lr"] * config.rate_factor(step))
        batch = draw_batch(model, fetch, data.counts, config.batch_size, step_generator(config.seed, step, device))
        losses[step] = take_step(*batch)
        with torch.no_grad():
            torch._foreach_lerp_(averages, weights, 1 - min(config.ema_decay, (2 + step) / (11 + step)))
        done = step + 1
        resume.save_if_due(snapshot)
    return average.eval(), losses.cpu()
