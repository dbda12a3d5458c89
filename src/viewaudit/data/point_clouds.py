"""Shapes that may be point clouds, as Point-E and MCC write them."""

from pathlib import Path

import numpy as np

from viewaudit.data.mesh_files import SUFFIXES, TURNS_TO_Z_UP, load_parts, read_mesh
from viewaudit.errors import UserError, choose, require_file, require_folder
from viewaudit.files import visible_files
from viewaudit.geometry.meshes import Mesh

ARRAYS = {".npz", ".npy"}
SHAPE_SUFFIXES = {*SUFFIXES, *ARRAYS, ".xyz"}


def _array_file(path: Path) -> Mesh:
    """Point-E's clouds have `coords`, and its meshes `verts` and `faces`. A plain array starts with x, y and z."""
    try:
        stored = np.load(require_file(path, "shape"), allow_pickle=False)
        arrays = {"coords": stored} if isinstance(stored, np.ndarray) else dict(stored)
        if "faces" in arrays:
            return Mesh(arrays["verts"][arrays["faces"]].reshape(-1, 3), np.arange(arrays["faces"].size).reshape(-1, 3))
        return Mesh.cloud(arrays["coords"][:, [0, 1, 2]].reshape(len(arrays["coords"]), 3))
    except (OSError, EOFError, ValueError, KeyError, IndexError) as error:
        raise UserError(f"{path} must hold points [N, 3], or Point-E's coords, or its verts and faces.") from error


def read_shape(path: Path, up: str = "z") -> Mesh:
    """A mesh without its colours, or a point cloud."""
    if path.suffix.lower() in ARRAYS:
        shape = _array_file(path)
    else:
        parts = load_parts(path, textured=False)
        if any(hasattr(part, "faces") for part in parts):
            return read_mesh(path, up, textured=False)
        shape = Mesh.cloud(np.concatenate([np.empty((0, 3)), *(part.vertices for part in parts)]))
    if not (len(shape.vertices) and np.isfinite(shape.vertices).all() and np.ptp(shape.vertices, axis=0).any()):
        raise UserError(f"{path} holds no surface and no cloud: it is empty, one point, or not finite.")
    return shape.turned("x", choose("up axis", up, TURNS_TO_Z_UP))


def find_shapes(folder: Path, name: str) -> list[Path]:
    """The files of one object: its name, in any letter case, with any suffix that holds a shape."""
    found = [
        path
        for path in visible_files(require_folder(folder, "output"))
        if path.suffix.lower() in SHAPE_SUFFIXES
        and path.relative_to(folder).with_suffix("").as_posix().casefold() == name.casefold()
    ]
    if not found:
        raise UserError(f"{folder} has no output for the object {name!r}, such as {name}.ply or {name}.npz.")
    return found
