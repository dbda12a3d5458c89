"""Optimising a field against its known views and a prior on all others. SJC and its baselines share this loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewaudit.devices import keep_freed_memory, sum_side_by_side
from viewaudit.errors import require_positive
from viewaudit.geometry.cameras import CameraBand, cube_directions, orbit_centres, orbits_from_centres
from viewaudit.half_copies import require_no_overflow
from viewaudit.progress import progress
from viewaudit.resume import ResumeFile
from viewaudit.zero123 import regularisers
from viewaudit.zero123.field import COLOURS, FieldKind, Rendering, VoxelField

NEAR_STEP = 0.05
LOWEST_CAMERA = -0.5


@dataclass(frozen=True)
class SjcConfig:
    """The defaults are the small model's."""

    steps: int = 200
    resolution: int = 32
    views_per_step: int = 2
    seed: int = 0
    cameras: CameraBand | None = CameraBand()  # noqa: RUF009  (frozen). None: the released script's
    rate: float = 1.0
    final_rate: float = 0.2  # as a share of the first

    # The squared error to the denoised image, or the paper's sum over the latent: (D - y)/σ, or plain (D - z)/σ.
    score: Literal["images", "reduced variance", "plain"] = "images"
    guidance: float = 2.0
    noise_start: tuple[int, int] = (300, 970)  # the range of timesteps drawn, at the first step
    noise_end: tuple[int, int] = (50, 500)  # and at the last

    input_weight: float = 0.3  # of the squared error in [0, 1]
    silhouette_weight: float = 1.0
    grid_smoothness: float = 3e-3
    depth_smoothness: float = 0.0
    near_view: float = 0.0
    released_emptiness: float = 0.0
    original_emptiness: float = 0.0
    centre_depth: float = 0.0

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, resolution=self.resolution, views_per_step=self.views_per_step)


PAPER_SJC = SjcConfig(
    steps=10_000,
    resolution=100,
    views_per_step=1,
    cameras=None,
    rate=0.05,
    final_rate=1,
    score="reduced variance",
    guidance=100,
    noise_start=(10, 970),
    noise_end=(10, 970),
    input_weight=4e4,  # 1e4 in [-1, 1]
    silhouette_weight=0,
    grid_smoothness=0,
    depth_smoothness=1e4,  # the README's; the script's default is 1e5
    near_view=1e4,
)


def squared_errors(found: Tensor, images: Tensor) -> Tensor:
    """[B, 3, H, W] each -> their means [B]."""
    return (found - images).square().mean(dim=(1, 2, 3))


class Canvas(NamedTuple):
    """What a field is rendered on, how that becomes an image, and how far such images are from given ones."""

    side: int
    kind: FieldKind = COLOURS
    white: Tensor | float = 1.0
    decode: Callable[[Tensor], Tensor] = torch.nn.Identity()
    squared_errors: Callable[[Tensor, Tensor], Tensor] = squared_errors  # of renders, once decoded

    @torch.no_grad()
    def images(self, field: VoxelField, orbits: np.ndarray) -> Tensor:
        """[B, 3, H, W] from orbits [B, 3], one at a time to bound memory."""
        renders = (field.render(orbit[None], self.side, self.white).features for orbit in orbits)
        return torch.cat([self.decode(render) for render in renders]).clamp(0, 1)


class Known(NamedTuple):
    images: Tensor  # [K, 3, H, W]
    orbits: np.ndarray  # [K, 3]


# The loss of a rendering from random orbits [B, 3], given a generator and the share of the run that is done.
Prior = Callable[[Rendering, np.ndarray, np.random.Generator, float], Tensor]
Watch = Callable[[int, VoxelField], None]


def released_orbits(rng: np.random.Generator, count: int) -> np.ndarray:
    """[count, 3]: the 3D script's cameras, which never go far below the object."""
    centres = np.empty((0, 3))
    while len(centres) < count:
        drawn = cube_directions(rng, count) * rng.uniform(1.8, 2.2, (count, 1))
        centres = np.concatenate([centres, drawn[drawn[:, 2] > LOWEST_CAMERA]])
    return orbits_from_centres(centres[:count])


def nearby_orbits(orbits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    steps = rng.normal(size=orbits.shape)
    return orbits_from_centres(orbit_centres(orbits) + NEAR_STEP * steps / np.linalg.norm(steps, axis=1, keepdims=True))


def known_view_loss(rendering: Rendering, images: Tensor, canvas: Canvas, config: SjcConfig) -> Tensor:
    errors = canvas.squared_errors(rendering.features, images)
    if config.silhouette_weight:
        errors = errors + config.silhouette_weight * regularisers.silhouette_errors(rendering.alphas, images)
    smoothness = 0.1 * config.depth_smoothness * regularisers.total_variation(rendering.depths)
    return config.input_weight * errors.sum() + smoothness


def random_view_loss(rendering: Rendering, nearby: Rendering, share: float, config: SjcConfig) -> Tensor:
    """The regularisers, `share` of the way through the run."""
    late = share >= 0.5
    terms: list[tuple[float, Callable[[], Tensor]]] = [
        (config.depth_smoothness * late, lambda: regularisers.total_variation(rendering.depths)),
        (config.near_view, lambda: regularisers.near_view_change(rendering, nearby)),
        (config.released_emptiness * (1 + 20 * share), lambda: regularisers.released_emptiness(rendering.weights)),
        (config.original_emptiness * (20 if late else 1), lambda: regularisers.original_emptiness(rendering.weights)),
        (config.centre_depth, lambda: regularisers.centre_depth(rendering)),
    ]
    return sum((weight * term() for weight, term in terms if weight), rendering.alphas.new_zeros(()))


def step_loss(
    field: VoxelField, known: Known, prior: Prior | None, canvas: Canvas, config: SjcConfig, step: int
) -> Tensor:
    rng, share = np.random.default_rng([config.seed, step]), step / config.steps
    count, given = config.views_per_step if prior else 0, len(known.orbits)
    orbits = config.cameras.sample(rng, count) if config.cameras else released_orbits(rng, count)
    nearby = nearby_orbits(orbits, rng)[: count if config.near_view else 0]
    with_weights = bool(config.released_emptiness or config.original_emptiness)
    rendering = field.render(np.concatenate([known.orbits, orbits, nearby]), canvas.side, canvas.white, with_weights)
    seen, own, beside = map(rendering.views, (slice(given), slice(given, given + count), slice(given + count, None)))
    known_loss = partial(known_view_loss, seen, known.images, canvas, config)
    if prior:  # at the paper's size, one is the VAE and the other the UNet, and neither alone fills a large GPU
        loss = sum_side_by_side(known_loss, partial(prior, own, orbits, rng, share), field.grid.device)
        loss = loss + random_view_loss(own, beside, share, config)
    else:
        loss = known_loss()
    if config.grid_smoothness:
        loss = loss + config.grid_smoothness * regularisers.total_variation(field.grid)
    return loss


def fit_field(
    known: Known,
    prior: Prior | None,
    canvas: Canvas,
    config: SjcConfig,
    watch: Watch | None = None,
    resume: ResumeFile | None = None,
) -> VoxelField:
    """On the known images' device. With no `prior`, only they are fitted. `watch` is called after each step."""
    keep_freed_memory()
    device, resume = known.images.device, resume or ResumeFile(None)
    field = VoxelField(config.resolution, canvas.kind, config.seed).to(device)
    optimiser, done = torch.optim.Adamax(field.parameters()), 0
    if saved := resume.load(torch.device("cpu")):  # where Adamax keeps its count of steps, and reads it at each
        field.load_state_dict(saved["field"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]

    def snapshot() -> dict[str, object]:
        require_no_overflow(field.grid)
        return {"field": field.state_dict(), "optimiser": optimiser.state_dict(), "done": done}

    for step in progress(range(done, config.steps), "reconstructing", config.steps, done):
        optimiser.param_groups[0]["lr"] = config.rate * config.final_rate ** (step / config.steps)
        optimiser.zero_grad()
        step_loss(field, known, prior, canvas, config, step).backward()
        optimiser.step()
        if watch:
            watch(step, field)
        done = step + 1
        resume.save_if_due(snapshot)
    require_no_overflow(field.grid)
    return field
