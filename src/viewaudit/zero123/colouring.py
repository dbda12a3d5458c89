"""Vertex colours for a mesh cut from a field. The paper's meshes have none."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from viewaudit.geometry.cameras import orbit_centres, orbit_from_degrees, orbit_viewmats, pinhole, project
from viewaudit.geometry.meshes import Mesh
from viewaudit.zero123.field import COLOURS, VoxelField, sample_weights
from viewaudit.zero123.fitting import Canvas

PAINTING_ORBITS = orbit_from_degrees(np.tile([-10, 25, 60], 5), np.arange(15) * 24, 2)


@torch.no_grad()
def _rendered_inwards(field: VoxelField, mesh: Mesh) -> np.ndarray:
    """[V, 3]. The surface itself lies in faint cells, whose colour is barely trained."""
    step = field.cell / 2
    points = mesh.vertices[:, None] - step * np.arange(10)[:, None] * mesh.vertex_normals[:, None]
    densities, colours = field.sample(torch.tensor(points).to(field.grid).view(-1, 3))
    thickness = densities.view(len(points), -1, 1) * step
    weights = sample_weights(thickness) + 1e-9
    return ((weights * colours.view(len(points), -1, 3)).sum(dim=1) / weights.sum(dim=1)).cpu().numpy()


def projected_colours(mesh: Mesh, images: np.ndarray, orbits: np.ndarray) -> np.ndarray:
    """[V, 3], from images [B, H, W, 3]: mostly from those that see a vertex, and see it squarely."""
    from viewaudit.geometry.raycast import RayCaster

    caster, normals, size = RayCaster(mesh), mesh.vertex_normals, images.shape[1]
    totals = np.zeros((len(normals), 4))
    for image, viewmat, centre in zip(images, orbit_viewmats(orbits), orbit_centres(orbits), strict=True):
        towards = centre - mesh.vertices
        facing = (normals * towards).sum(axis=1) / np.linalg.norm(towards, axis=1)
        seen = ~caster.blocked(mesh.vertices + 1e-3 * normals, towards)
        weights = seen * facing.clip(0) ** 4 + 1e-6 * np.exp(4 * facing)
        where = project(mesh.vertices, viewmat, pinhole(size, size))[0].T[::-1] - 0.5
        colours = [ndimage.map_coordinates(image[..., k], where, order=1, mode="nearest") for k in range(3)]
        totals += weights[:, None] * np.column_stack([*colours, np.ones(len(normals))])
    return totals[:, :3] / totals[:, 3:]


def coloured(mesh: Mesh, field: VoxelField, canvas: Canvas | None = None) -> Mesh:
    """A latent has no colour until a whole view is decoded, so a field of latents needs its model's `canvas`."""
    if field.kind is COLOURS:
        return replace(mesh, colours=_rendered_inwards(field, mesh))
    assert canvas is not None
    images = canvas.images(field, PAINTING_ORBITS).permute(0, 2, 3, 1).cpu().numpy()
    return replace(mesh, colours=projected_colours(mesh, images, PAINTING_ORBITS))


@torch.no_grad()
def brighten(field: VoxelField, factor: float) -> None:
    """Multiply a field's colours, to undo the dimming of its photo."""
    field.grid[1:] = (factor * field.grid[1:].sigmoid()).logit(eps=0.01)
