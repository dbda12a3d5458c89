"""The settings of a 3DGS training. The defaults are the standard recipe, written for its 30,000 steps."""

from dataclasses import dataclass

from viewaudit.errors import require_positive

FULL_STEPS = 30_000
_RATES = {"means": 1.6e-4, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 1.25e-4}
# A run that is k times shorter multiplies each rate by k to this power. The standard rates barely move in a short run.
_RATE_POWERS = {"means": 0.4, "scales": 0.25, "quats": 0.25, "opacities": 0.0, "sh0": 0.5, "shN": 0.5}


@dataclass(frozen=True)
class SplatRecipe:
    """Fields that end in `_at` or `_every` count steps of the full run. `scaled` turns them into steps of this one."""

    steps: int = FULL_STEPS
    sh_degree: int = 3
    sh_raised_every: int = 1000
    densify_start_at: int = 500
    densify_stop_at: int = 15_000
    opacity_reset_every: int | None = 3000  # resetting also switches on the pruning of very large Gaussians
    grow_gradient: float = 2e-4
    final_position_rate: float = 0.01  # as a share of the first
    # The rest are ours, and change nothing at these values.
    final_other_rates: float = 1.0  # as a share of the first, falling over the second half
    rate_factors: tuple[tuple[str, float], ...] = ()  # by parameter
    huber_knee: float = 0.0  # errors below this are squared, and larger ones count as in L1
    mean_over_inliers: bool = False  # the standard mean is over all pixels, so a mask also holds back growth
    random_background: bool = False  # a new colour behind every step's render, so that holes cannot serve as shade

    def __post_init__(self) -> None:
        require_positive(steps=self.steps)

    @property
    def shortening(self) -> float:
        return FULL_STEPS / self.steps

    def scaled(self, full_steps: int) -> int:
        return max(1, round(full_steps / self.shortening))

    @property
    def window(self) -> int:
        """Steps between refinements. It must see most of the photos, so it shrinks only in the very shortest runs."""
        return min(100, max(1, self.steps // 12))

    def rate_boost(self, power: float) -> float:
        return max(1, self.shortening) ** power

    def rates(self, step: int, scene_scale: float) -> dict[str, float]:
        done, factors = step / self.steps, dict(self.rate_factors)
        positions, others = scene_scale * self.final_position_rate**done, self.final_other_rates ** max(0, 2 * done - 1)
        return {
            name: rate
            * self.rate_boost(_RATE_POWERS[name])
            * factors.get(name, 1)
            * (positions if name == "means" else others)
            for name, rate in _RATES.items()
        }

    def degree(self, step: int) -> int:
        return min(step // self.scaled(self.sh_raised_every), self.sh_degree)

    def densifying(self, step: int) -> bool:
        return step < self.scaled(self.densify_stop_at)

    def refines(self, step: int) -> bool:
        return self.densifying(step) and step > self.scaled(self.densify_start_at) and step % self.window == 0

    @property
    def last_refinement(self) -> int:
        return (self.scaled(self.densify_stop_at) - 1) // self.window * self.window

    def resets_opacity(self, step: int) -> bool:
        if self.opacity_reset_every is None or step == 0:
            return False
        return self.densifying(step) and step % self.scaled(self.opacity_reset_every) == 0

    def prunes_large(self, step: int) -> bool:
        return self.opacity_reset_every is not None and step > self.scaled(self.opacity_reset_every)
