"""Chamfer distance and volume IoU, and the named protocols that fix their choices."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from viewaudit.geometry.cameras import orbit_from_degrees, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.voxels import solid_voxels


@dataclass(frozen=True)
class ShapeProtocol:
    name: str
    # What is put in the unit cube: each mesh alone, both by the reference's box, only the reference, or nothing.
    normalise: Literal["each", "together", "reference", "none"] = "each"
    points: Literal["surface", "vertices", "depth maps"] = "surface"
    count: int = 2000  # of surface points
    scale: float = 1.0  # applied after normalising
    squared: bool = False
    halved: bool = True  # the mean of the two directions, not their sum
    iou_half_side: float | None = 0.5  # the grid's extent; None if the protocol has no IoU
    iou_resolution: int = 64


DEFAULT_SHAPE_PROTOCOL = ShapeProtocol("viewaudit")
SHAPE_PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        DEFAULT_SHAPE_PROTOCOL,
        ShapeProtocol("syncdreamer", "reference", "depth maps", iou_half_side=1),
        ShapeProtocol("eschernet", points="vertices", iou_half_side=1),
        ShapeProtocol("pytorch3d", "none", count=10_000, squared=True, halved=False, iou_half_side=None),
        ShapeProtocol("meshrcnn", "together", count=10_000, scale=10, squared=True, halved=False, iou_half_side=None),
    ]
}


def chamfer(first: np.ndarray, second: np.ndarray, squared: bool = False, halved: bool = True) -> float:
    """Between points [N, 3] and [M, 3]."""
    directions = KDTree(second).query(first)[0], KDTree(first).query(second)[0]
    return float(sum((distances ** (1 + squared)).mean() for distances in directions)) / (1 + halved)


def volume_iou(first: Mesh, second: Mesh, resolution: int, half_side: float) -> float:
    """NaN if neither mesh encloses a cell."""
    a, b = (solid_voxels(mesh, resolution, half_side) for mesh in (first, second))
    return float((a & b).sum() / union) if (union := (a | b).sum()) else float("nan")


def visible_points(mesh: Mesh) -> np.ndarray:
    """SyncDreamer's: what 16 depth maps of 256² at 30° elevation see, averaged in cells of 0.01."""
    from viewaudit.geometry.raycast import RayCaster

    caster, seen = RayCaster(mesh), []
    for viewmat in orbit_viewmats(orbit_from_degrees(30, np.arange(16) * 22.5, 1.5)):
        origin, directions = pixel_rays(viewmat, pinhole(256, 256), 256, 256)
        hits = caster.first_hits(origin, directions.reshape(-1, 3))
        seen.append(hits.points[hits.faces >= 0])
    points = np.concatenate(seen)
    _, cells, counts = np.unique(np.floor(points / 0.01) @ (1, 1e4, 1e8), return_inverse=True, return_counts=True)
    return np.stack([np.bincount(cells, axis, len(counts)) for axis in points.T], axis=1) / counts[:, None]


def score_meshes(
    prediction: Mesh, reference: Mesh, protocol: ShapeProtocol = DEFAULT_SHAPE_PROTOCOL
) -> dict[str, float]:
    """`chamfer`, and `iou` if the protocol has one. Nothing is rotated: both must share their axes."""
    if protocol.normalise in ("each", "together"):
        prediction = prediction.in_unit_cube_of(prediction if protocol.normalise == "each" else reference)
    if protocol.normalise != "none":
        reference = reference.in_unit_cube()
    rng = np.random.default_rng(0)

    def points(mesh: Mesh) -> np.ndarray:
        if protocol.points == "surface":
            return protocol.scale * mesh.surface_points(protocol.count, rng)
        return protocol.scale * (
            mesh.vertices if protocol.points == "vertices" or mesh.is_cloud else visible_points(mesh)
        )

    first, second = points(prediction), points(reference)
    scores = {"chamfer": chamfer(first, second, protocol.squared, protocol.halved) if len(first) else float("nan")}
    if protocol.iou_half_side:
        scores["iou"] = volume_iou(prediction, reference, protocol.iou_resolution, protocol.iou_half_side)
    return scores
