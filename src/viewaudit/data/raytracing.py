"""A ray tracer for the built-in scene: matte surfaces, a soft window light and skylight, all with cast shadows."""

import numpy as np

from viewaudit.geometry.cameras import orbit_centres, orbit_from_degrees
from viewaudit.geometry.meshes import Mesh, merge
from viewaudit.geometry.raycast import RayCaster
from viewaudit.geometry.rays import pixel_rays
from viewaudit.geometry.shading import corner_normals, sample_texture
from viewaudit.kernel_cache import kernel

SAMPLES = 2  # per pixel and axis
# Each of a pixel's four samples tests one direction of each light. Fixed directions give shadows with no noise.
_LIGHTS = [
    (orbit_centres(orbit_from_degrees([46, 48, 52, 54], [33, 39, 31, 37], 1)), np.array([0.62, 0.57, 0.48])),
    (orbit_centres(orbit_from_degrees(48, [80, 170, 260, 350], 1)), np.array([0.3, 0.32, 0.36])),
]
_BOUNCE = 0.4


@kernel(error_model="numpy")
def _texels(texture: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    colours = np.empty((len(uvs), 3), np.float32)
    for index in range(len(uvs)):
        colours[index, 0], colours[index, 1], colours[index, 2] = sample_texture(texture, uvs[index, 0], uvs[index, 1])
    return colours / np.float32(255)


class TracedScene:
    """`backdrop` is seen but casts no shadow, so light comes through the walls. It must fill every view."""

    def __init__(self, backdrop: Mesh, things: Mesh) -> None:
        mesh = merge([backdrop, things])
        self.texture, self.everything, self.shadow_casters = mesh.texture, RayCaster(mesh), RayCaster(things)
        per_vertex = np.concatenate([mesh.vertex_uvs, mesh.vertex_colours], axis=1)
        self.corners = np.concatenate([per_vertex[mesh.faces], corner_normals(mesh)], axis=2).astype(np.float32)

    def trace(self, viewmat: np.ndarray, K: np.ndarray, width: int, height: int) -> tuple[np.ndarray, ...]:
        """The image [H, W, 3], and for each pixel's samples the face hit [H, W, 4] and where [H, W, 4, 3]."""
        origin, rays = pixel_rays(viewmat, np.diag([SAMPLES, SAMPLES, 1]) @ K, SAMPLES * width, SAMPLES * height)
        rays = rays.reshape(height, SAMPLES, width, SAMPLES, 3).swapaxes(1, 2).reshape(-1, 3)
        hits = self.everything.first_hits(origin, rays)
        uvs, tints, normals = np.split(np.einsum("rk,rkc->rc", hits.weights, self.corners[hits.faces]), [2, 5], axis=1)
        light = np.full((len(rays), 3), _BOUNCE, np.float32)
        for directions, colour in _LIGHTS:
            towards = np.tile(directions.astype(np.float32), (width * height, 1))
            lit = ~self.shadow_casters.blocked(hits.points + 2e-3 * normals, towards)
            light += (np.einsum("rc,rc->r", normals, towards).clip(0) * lit)[:, None] * colour
        colours = (_texels(self.texture, np.ascontiguousarray(uvs)) * tints * light).clip(0, 1)
        shape = height, width, SAMPLES**2
        return colours.reshape(*shape, 3).mean(axis=2), hits.faces.reshape(shape), hits.points.reshape(*shape, 3)
