"""Twenty thresholds of one field, with Chamfer distance and IoU, against a full export for each in SciPy and skimage.

The fields are built-in objects, with the noise, floaters and cavities that fitted fields have.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import marching_cubes
from timing import heading, median_milliseconds

from viewaudit.audit.experiments.mesh_scores import surface_scores
from viewaudit.data.objects import builtin_object
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.voxels import solid_voxels
from viewaudit.zero123.field import COLOURS, LATENTS, FieldKind, VoxelField
from viewaudit.zero123.meshing import DEFAULT_RULE, PAPER_RULE, ExportRule, filtered_density, swept

TARGET = 5
POINTS, CELLS = 2000, 64  # the default shape protocol's
Triangles = tuple[np.ndarray, np.ndarray]  # vertices [V, 3] and faces [F, 3]


def noisy_field(truth: Mesh, side: int, kind: FieldKind, seed: int = 0) -> VoxelField:
    """Raw densities are about -3.5 outside, 5.5 in the outer 0.08 of the object, and lower within, unseen."""
    rng, grid = np.random.default_rng(seed), np.zeros((1 + kind.channels, side, side, side), np.float32)
    solid = solid_voxels(truth, side, kind.half_side)
    depths = ndimage.distance_transform_edt(solid) * 2 * kind.half_side / side
    blotches = ndimage.gaussian_filter(rng.normal(size=solid.shape), side / 32)
    grid[0] = np.select([depths > 0.08, solid], [2, 5.5], -3.5) + blotches / blotches.std()
    grid[0] += rng.normal(0, 0.7, solid.shape)
    return VoxelField.from_grid(grid)


@torch.no_grad()
def plain_export(field: VoxelField, rule: ExportRule) -> Triangles | None:
    raw = torch.nn.functional.interpolate(field.grid[None, :1], scale_factor=2, mode="trilinear")
    smoothing, erosion = (2 * int(width / field.cell) + 1 for width in (rule.smoothing, rule.erosion))
    smoothed = ndimage.uniform_filter(field.density(raw)[0, 0].numpy(), smoothing, mode="constant")
    volume, half_side = ndimage.minimum_filter(smoothed, erosion), field.kind.half_side
    level = rule.threshold * (half_side**3 * float(smoothed.mean()) if rule.relative else 1)
    volume, highest = np.pad(volume, 1), float(volume.max())
    level = min(level, rule.ceiling * highest) if rule.ceiling else level
    if level >= highest:
        return None
    if rule.fill:  # several times faster than binary_fill_holes
        volume[ndimage.label(volume <= level)[0] > 1] = highest
    vertices, faces, _, _ = marching_cubes(volume, level, gradient_direction="ascent")
    return ((vertices - 0.5) / len(smoothed) * 2 - 1) * half_side, faces


def _in_unit_cube(vertices: np.ndarray, of: np.ndarray) -> np.ndarray:
    low, high = of.min(axis=0), of.max(axis=0)
    return (vertices - (low + high) / 2) * (1 / (high - low).max())


def plain_points(corners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[F, 3, 3] -> [POINTS, 3]."""
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    chosen = corners[rng.choice(len(areas), POINTS, p=areas / areas.sum())]
    return np.einsum("nk,nkc->nc", rng.dirichlet((1, 1, 1), POINTS), chosen)


def plain_solid(corners: np.ndarray, cells: int = CELLS) -> np.ndarray:
    """[F, 3, 3] in ±0.5 -> [cells] * 3 bool: the winding number is not zero along four of the six directions."""
    corners, votes = (corners + 0.5) * cells - 0.5 + np.array([1.1e-6, 2.3e-6, 3.7e-6]), np.zeros((cells,) * 3, np.int8)
    a, b, c = corners.transpose(1, 2, 0)
    first = np.ceil(np.minimum(np.minimum(a, b), c)).clip(0, cells).astype(int)
    spans = np.ceil(np.maximum(np.maximum(a, b), c)).clip(0, cells).astype(int) - first
    for u, v, w in (1, 2, 0), (2, 0, 1), (0, 1, 2):
        counts = spans[u] * spans[v]  # of the rays through each face's box
        face = np.repeat(np.arange(len(counts)), counts)
        across, along = np.divmod(np.arange(len(face)) - (counts.cumsum() - counts)[face], spans[v, face])
        x, y = first[u, face] + across, first[v, face] + along
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = ((p[u, face] - x, p[v, face] - y, p[w, face]) for p in (a, b, c))
        shares = np.stack([bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx])
        hit = (shares > 0).all(axis=0) | (shares < 0).all(axis=0)
        areas = shares.sum(axis=0)[hit]
        depths = np.ceil((shares * [az, bz, cz]).sum(axis=0)[hit] / areas).clip(0, cells).astype(int)
        crossings = np.zeros((cells, cells, cells + 1), np.int32)
        np.add.at(crossings, (x[hit], y[hit], depths), np.sign(areas).astype(np.int32))
        windings = crossings.cumsum(axis=2, dtype=np.int32)
        for other_end in 0, windings[..., -1:]:
            votes += (windings[..., :-1] != other_end).transpose(np.argsort([u, v, w]))
    return votes >= 4


def plain_scores(prediction: Triangles | None, truth: Mesh) -> dict[str, float]:
    """No surface scores as one point in the middle."""
    rng = np.random.default_rng(0)
    if prediction is None:
        first, second, iou = np.zeros((1, 3)), plain_points(truth.vertices[truth.faces], rng), 0.0
    else:
        shapes = [(_in_unit_cube(own, own), faces) for own, faces in (prediction, (truth.vertices, truth.faces))]
        first, second = (plain_points(own[faces], rng) for own, faces in shapes)
        both = np.concatenate([own for own, _ in shapes])
        a, b = (plain_solid(_in_unit_cube(own, both)[faces]) for own, faces in shapes)
        iou = (a & b).sum() / (a | b).sum()
    there, back = KDTree(second).query(first)[0], KDTree(first).query(second)[0]
    return {"chamfer": (there.mean() + back.mean()) / 2, "iou": iou, "empty": prediction is None}


def plain_sweep(field: VoxelField, rules: list[ExportRule], truth: Mesh) -> list[dict[str, float]]:
    return [plain_scores(plain_export(field, rule), truth) for rule in rules]


def our_sweep(field: VoxelField, rules: list[ExportRule], truth: Mesh) -> list[dict[str, float]]:
    return list(swept(field, rules, lambda mesh: surface_scores(mesh, truth)))


def compare(kind: FieldKind, side: int, index: int, thresholds: int = 20, rounds: int = 1) -> None:
    """The thresholds run evenly from 4% to 80% of the highest density, so each has a surface."""
    truth, (name, rule) = builtin_object(index), ("paper's", PAPER_RULE) if kind is LATENTS else ("our", DEFAULT_RULE)
    field = noisy_field(truth, side, kind)
    volume = filtered_density(field, rule)
    highest = float(volume.densities.max()) / volume.level(replace(rule, threshold=1, ceiling=None))
    levels = np.linspace(0.04 * highest, 0.8 * highest, thresholds).tolist()
    rules = [replace(rule, threshold=level, ceiling=None) for level in levels]
    found = {}
    ours, plain = median_milliseconds(
        lambda: found.update(ours=our_sweep(field, rules, truth)),
        lambda: found.update(plain=plain_sweep(field, rules, truth)),
        rounds=rounds,
    )
    gap = max(abs(own[key] - other[key]) for own, other in zip(*found.values(), strict=True) for key in own)
    print(
        f"{name:7} rule at {2 * side:3}³, object {index}: {ours:5,.0f} ms against {plain:6,.0f}, "
        f"ratio {plain / ours:4.1f} (target {TARGET}); the scores differ by at most {gap:.1g}"
    )


if __name__ == "__main__":
    heading(__doc__)
    for index in 0, 2:
        compare(LATENTS, 100, index)
        compare(COLOURS, 100, index)
        compare(COLOURS, 32, index, rounds=7)
