"""Shapes that may be point clouds, as Point-E and MCC write them."""

import io
import re
import zlib
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from viewaudit.data.mesh_files import SUFFIXES, TURNS_TO_Z_UP, load_parts, placed, surface_of
from viewaudit.data.shape_limits import count_in, require_size
from viewaudit.errors import UserError, choose, require_file, require_folder
from viewaudit.files import read_text, visible_files
from viewaudit.geometry.meshes import Mesh

ARRAYS = {".npz", ".npy"}
SHAPE_SUFFIXES = {*SUFFIXES, *ARRAYS, ".xyz"}


def _array(file: IO[bytes], path: Path, of_faces: bool = False) -> np.ndarray:
    """One [N, 3 or more] array, checked by its header first: a small archive may unpack to any size."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    (rows, columns), _, dtype = read_header(file)
    require_size(path, rows * of_faces, rows, rows * columns * dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _array_file(path: Path) -> Mesh:
    """Point-E's clouds have `coords`, and its meshes `verts` and `faces`. A plain array starts with x, y and z."""
    try:
        with require_file(path, "shape").open("rb") as file:
            if path.suffix.lower() == ".npy":
                return Mesh.cloud(_array(file, path)[:, [0, 1, 2]])
            archive = ZipFile(file)
            if "faces.npy" not in archive.namelist():
                return Mesh.cloud(_array(archive.open("coords.npy"), path)[:, [0, 1, 2]])
            faces = _array(archive.open("faces.npy"), path, of_faces=True)
            corners = _array(archive.open("verts.npy"), path)[:, [0, 1, 2]][faces.reshape(len(faces), 3)]
            return Mesh(corners.reshape(-1, 3), np.arange(faces.size).reshape(-1, 3))
    except UserError:
        raise
    except (OSError, EOFError, ValueError, KeyError, IndexError, BadZipFile, zlib.error) as error:
        raise UserError(f"{path} must hold points [N, 3], or Point-E's coords, or its verts and faces.") from error


def _mesh_file(path: Path) -> Mesh:
    parts = load_parts(path, textured=False)
    if any(hasattr(own, "faces") for own in parts.shapes.values()):
        return surface_of(parts, path, textured=False)
    clouds = (placed(Mesh.cloud(parts.shapes[name].vertices), matrix) for matrix, name in parts.placings)
    return Mesh.cloud(np.concatenate([np.empty((0, 3)), *(cloud.vertices for cloud in clouds)]))


def _table_file(path: Path) -> Mesh:
    """Rows that start with x, y and z, below any headings. A comma is a decimal point unless it parts the columns."""
    require_size(path, size=require_file(path, "shape").stat().st_size)
    require_size(path, points=count_in(path, b"\n"))
    text = read_text(path, errors="replace").replace('"', "").replace("−", "-")
    first = re.search(r"(?m)^[^\S\n]*[-+]?[.,]?\d[-+\d.,eE]*([^\S\n]|[;,])+[-+.,\d].*", text)
    columns = re.split(r"[\s;]+", first[0].strip()) if first else []
    decimal_commas = len(columns) >= 3 and not any(own.endswith(",") for own in columns)
    rows = text[first.start() if first else len(text) :]
    rows = re.sub(r"(?m)^[\s;,]*$", "", rows.replace(",", ".") if decimal_commas else rows)
    if not rows:
        raise UserError(f"{path} has no rows of x, y and z.")
    delimiter = next((own for own in ";,\t" if own in rows.partition("\n")[0]), None)  # an empty cell shifts no others
    try:
        return Mesh.cloud(np.loadtxt(io.StringIO(rows), delimiter=delimiter, usecols=(0, 1, 2), ndmin=2))
    except ValueError as error:
        raise UserError(f"Each row of {path} must start with x, y and z. Below its headings: {error}") from error


def read_shape(path: Path, up: str = "z") -> Mesh:
    """A mesh without its colours, or a point cloud."""
    suffix = path.suffix.lower()
    shape = (_array_file if suffix in ARRAYS else _table_file if suffix == ".xyz" else _mesh_file)(path)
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
