"""Training on pairs of views of one object. The base stage and fine-tuning share this loop, at both sizes."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from viewaudit.cuda_graph import GraphedStep
from viewaudit.data.render_folders import RenderFolders
from viewaudit.data.views import ObjectViews
from viewaudit.devices import fast_gpu, keep_freed_memory, step_generator, upload
from viewaudit.errors import require_positive
from viewaudit.progress import progress
from viewaudit.resume import ResumeFile
from viewaudit.threads import ordered_map
from viewaudit.zero123.accumulation import Accumulation, Objective, largest_micro_batch
from viewaudit.zero123.latent_cache import CachedViews, cached_loss
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.muon import Muon
from viewaudit.zero123.schedule import TRAINING_STEPS

CPU = torch.device("cpu")
LONG_RUN = 10**6  # samples. From here on, compiling Stable Diffusion's UNet for a GPU repays its minutes


@dataclass(frozen=True)
class TrainingConfig:
    """The defaults are the small model's."""

    steps: int
    batch_size: int  # the whole batch, however it is split between processes and passes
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

TrainingData = ObjectViews | RenderFolders | CachedViews
# Objects [B] and a view of each [B] -> images [B, H, W, 3] uint8 or their cached codes [B, E], and orbits [B, 3].
Fetch = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def fetcher(data: TrainingData, device: torch.device) -> Fetch:
    """Views in memory move to the device once. Files are read a batch at a time."""

    def moved(images: Any, orbits: Any) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(images).to(device), torch.from_numpy(orbits).float().to(device)

    if not isinstance(data, ObjectViews):
        return lambda objects, views: moved(*data.read(objects.tolist(), views.tolist()))
    images, orbits = moved(data.images, data.orbits)
    return lambda objects, views: (images[objects, views], orbits[objects, views])


def draw_batch(
    model: ViewModel,
    fetch: Fetch,
    counts: tuple[int, int],
    size: int,
    generator: torch.Generator,
    share: slice = slice(None),
) -> list[Tensor]:
    """The arguments of the loss. `counts` is the number of objects, and of the views of each.

    The whole batch is drawn, so that a sample is the same in any split, but only the `share` is read and returned.
    """
    random: dict[str, Any] = {"generator": generator, "device": generator.device}
    count, views = counts
    objects = torch.randint(count, (size,), **random)[share]
    source = torch.randint(views, (size,), **random)[share]
    target = (source + torch.randint(1, views, (size,), **random)[share]) % views
    (sources, start), (targets, end) = fetch(objects, source), fetch(objects, target)
    timesteps = torch.randint(TRAINING_STEPS, (size,), **random)[share]
    noise = torch.randn(size, 2 if model.config.vae else 1, *model.latent_shape, **random)[share]
    pair = (own if own.is_floating_point() else own.permute(0, 3, 1, 2) / 255 for own in (sources, targets))
    return [*pair, end - start, timesteps, noise, torch.rand(size, **random)[share]]


class Batches:
    """On the model's device. Those from files are drawn on the host, by threads that keep a few steps ahead."""

    def __init__(self, model: ViewModel, data: TrainingData, seed: int) -> None:
        self.device, self.seed, self.in_memory = model.device, seed, isinstance(data, ObjectViews)
        self.drawn_on = self.device if self.in_memory else CPU
        self.draw = partial(draw_batch, model, fetcher(data, self.drawn_on), data.counts)

    def __call__(self, steps: range, size: int, share: slice = slice(None)) -> Iterator[list[Tensor]]:
        def drawn(step: int) -> list[Tensor]:
            return self.draw(size, step_generator(self.seed, step, self.drawn_on), share)

        for batch in map(drawn, steps) if self.in_memory else ordered_map(drawn, steps):
            yield batch if self.in_memory else [upload(part, self.device) for part in batch]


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


class TrainingState:
    """All that changes from step to step. Frozen networks are no part of it."""

    def __init__(self, model: ViewModel, config: TrainingConfig) -> None:
        self.config, self.optimisers = config, optimisers_of(model, config)
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.followed = {name: weight for name, weight in self.weights.items() if name.startswith(config.averaged)}
        shared = {id(weight): weight for name, weight in model.named_parameters() if name not in self.followed}
        self.average = copy.deepcopy(model, shared)
        self.averages = {name: self.average.get_parameter(name) for name in self.followed}
        self.losses, self.done = torch.zeros(config.steps, device=model.device), 0

    def set_rates(self) -> None:
        for group in (group for optimiser in self.optimisers for group in optimiser.param_groups):
            group["lr"].fill_(group["peak_lr"] * self.config.rate_factor(self.done))

    @torch.no_grad()
    def finish_step(self, loss: Tensor) -> None:
        decay = min(self.config.ema_decay, (2 + self.done) / (11 + self.done))
        torch._foreach_lerp_([*self.averages.values()], [*self.followed.values()], 1 - decay)
        self.losses[self.done] = loss
        self.done += 1

    def snapshot(self) -> dict[str, Any]:
        states = [self.weights, self.averages, *(optimiser.state_dict() for optimiser in self.optimisers)]
        return {"states": states, "losses": self.losses, "done": self.done}

    @torch.no_grad()
    def restore(self, resume: ResumeFile) -> None:
        """Each tensor goes from the file straight to its place, so the device never holds two states."""
        if not (saved := resume.load(CPU, mapped=True)):
            return
        self.losses[:], self.done = saved["losses"], saved["done"]
        for own, state in zip((self.weights, self.averages), saved["states"][:2], strict=True):
            for name, weight in own.items():
                weight.copy_(state[name])
        for optimiser, state in zip(self.optimisers, saved["states"][2:], strict=True):
            moments = {
                index: {name: value.to(self.losses.device, copy=True) for name, value in own.items()}
                for index, own in state["state"].items()
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})  # its rates stay on the device


@contextmanager
def tuned_kernels(model: ViewModel, objective: Objective, config: TrainingConfig) -> Iterator[None]:
    """The small model is compiled whole, and Stable Diffusion's UNet by its blocks, which repeat."""
    with ExitStack() as undo:
        if model.config.unet:
            undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
            torch.backends.cudnn.benchmark = True
            if config.compile or (fast_gpu(model.device) and config.steps * config.batch_size >= LONG_RUN):
                # A class of block is compiled for each of its shapes, and each is too small to split for DDP.
                undo.enter_context(torch._dynamo.config.patch(recompile_limit=64, optimize_ddp=False))
                for block in model.unet.modules():
                    if type(block).__name__ in ("ResnetBlock2D", "Transformer2DModel"):
                        undo.callback(delattr, block, "forward")
                        block.forward = torch.compile(block.forward, dynamic=False)
        elif config.compile:
            objective.loss = torch.compile(objective.loss, dynamic=False)
        yield


def train(
    model: ViewModel,
    data: TrainingData,
    config: TrainingConfig,
    resume: ResumeFile | None = None,
    accelerator: Any = None,
) -> tuple[ViewModel, Tensor]:
    """Train `model` in place. Returns it with the moving average of its weights, and the loss at each step [steps].

    With an `accelerator`, each of its processes calls this. They hold equal states, so the first saves for them all.
    """
    keep_freed_memory()
    resume, processes = resume or ResumeFile(None), accelerator.num_processes if accelerator else 1
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches, state = Batches(model, data, config.seed), TrainingState(model, config)
    objective = Objective(model, partial(cached_loss, model) if isinstance(data, CachedViews) else model.loss)
    micro_batch = largest_micro_batch(objective, next(batches(range(1), 2)), processes)
    state.restore(resume)
    accumulation = Accumulation(objective, config.batch_size, micro_batch, accelerator)

    def update(*share: Tensor) -> Tensor:
        model.zero_grad()
        loss = accumulation.backward(*share)
        if config.gradient_limit:
            torch.nn.utils.clip_grad_norm_(model.parameters(), config.gradient_limit)
        for optimiser in state.optimisers:
            optimiser.step()
        return loss

    # A graph cannot hold DDP, and at the size that has CLIP, launches cost nothing.
    graphed = fast_gpu(model.device) and not model.config.clip and processes == 1
    take_step = GraphedStep(update) if graphed else update
    shares = batches(range(state.done, config.steps), config.batch_size, accumulation.share)
    with tuned_kernels(model, objective, config):
        for share in progress(shares, "training", config.steps, state.done):
            state.set_rates()
            state.finish_step(take_step(*share))
            if not accelerator or accelerator.is_main_process:
                resume.save_if_due(state.snapshot)
    return state.average.eval(), state.losses.cpu()
