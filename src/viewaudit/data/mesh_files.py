"""The one reader and writer of mesh files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from viewaudit.data.images import open_image, to_uint8
from viewaudit.errors import UserError, choose, require_file, require_folder
from viewaudit.files import atomic_write, visible_files
from viewaudit.geometry.meshes import Mesh, merge

SUFFIXES = {".glb", ".gltf", ".obj", ".ply", ".stl"}
BAKED_SIDE = 2048  # texels: tiles are shrunk to fit
GAMMA = 2.2  # glTF stores vertex colours in linear light
TURNS_TO_Z_UP = {"z": 0.0, "y": np.pi / 2}
# Where Google Scanned Objects keep the texture that their material files misname or lack.
TEXTURE_PLACES = ("texture.png", "../materials/textures/texture.png")


def find_meshes(folder: Path) -> list[Path]:
    paths = [path for path in visible_files(require_folder(folder, "mesh")) if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise UserError(f"There are no meshes ({', '.join(sorted(SUFFIXES))}) in {folder}.")
    return paths


def load_parts(path: Path, textured: bool) -> list[Any]:
    """trimesh's meshes and point clouds, placed as the file says."""
    import trimesh

    require_file(path, "mesh")
    try:
        return trimesh.load_scene(path, process=False, skip_materials=not textured).dump()
    except Exception as error:  # each of trimesh's parsers fails in its own way
        raise UserError(f"Cannot read the mesh {path}: {error}") from error


def read_mesh(path: Path, up: str = "z", textured: bool = True) -> Mesh:
    """With +z up. `up` names the file's own up axis, which no format states reliably."""
    turn = choose("up axis", up, TURNS_TO_Z_UP)
    parts = [part for part in load_parts(path, textured) if hasattr(part, "faces") and part.area > 0]
    if not parts or not all(np.isfinite(part.vertices).all() for part in parts):
        raise UserError(f"{path} holds no surface: it is empty, a point cloud, or has vertices that are not finite.")
    meshes = [
        Mesh(np.array(part.vertices), np.array(part.faces), **(_colouring(part.visual, path) if textured else {}))
        for part in parts
    ]
    if len(meshes) > 1:
        meshes = [_with_repeats_baked(mesh, path) for mesh in meshes]
    return merge(meshes).turned("x", turn)


def _with_repeats_baked(mesh: Mesh, path: Path) -> Mesh:
    """Texture coordinates within [0, 1], and the texture tiled to match, since a merged texture cannot repeat."""
    if mesh.uvs is None:
        return mesh
    low = np.floor(mesh.uvs.min(axis=0))
    repeats = np.maximum(np.ceil(mesh.uvs.max(axis=0)) - low, 1)
    if not (repeats <= BAKED_SIDE).all():
        raise UserError(f"A texture in {path} repeats more than {BAKED_SIDE} times along a side. Bake it first.")
    texture, (across, down) = mesh.texture, repeats.astype(int)
    if across * down > 1:
        height, width, _ = texture.shape
        size = min(width, BAKED_SIDE // across), min(height, BAKED_SIDE // down)
        texture = np.tile(np.asarray(Image.fromarray(texture).resize(size, Image.Resampling.BOX)), (down, across, 1))
    return replace(mesh, uvs=(mesh.uvs - low) / repeats, texture=texture)


def _colouring(visual: Any, path: Path) -> dict[str, np.ndarray]:
    if visual.kind != "texture":
        linear = path.suffix.lower() in (".glb", ".gltf")
        return {"colours": (np.array(visual.vertex_colors[:, :3]) / 255) ** (1 / GAMMA if linear else 1)}
    material = visual.material
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and image.size == (2, 2):  # trimesh's placeholder, for a material that it could not load
        image = None
    if image is None and visual.uv is not None and path.suffix.lower() == ".obj":
        image = next(
            (open_image(path.parent / place) for place in TEXTURE_PLACES if (path.parent / place).exists()), None
        )
        if image is None and (missing := _missing_texture_file(path)):
            raise UserError(f"{path} needs {missing} for its texture, and that file is missing.")
    if image is None or visual.uv is None:
        return {"texture": np.array(material.main_color[:3], np.uint8).reshape(1, 1, 3)}
    return {"uvs": np.array(visual.uv) * (1, -1) + (0, 1), "texture": np.array(image.convert("RGB"))}


def _missing_texture_file(obj: Path) -> Path | None:
    """The first material file or colour map that an OBJ names and that is not there. trimesh passes over them."""

    def named(file: Path, keyword: str) -> list[Path]:
        names = re.findall(rf"^\s*{keyword}\s+(.+?)\s*$", file.read_text("utf-8", errors="replace"), re.MULTILINE)
        return [file.parent / name for name in names]

    libraries = named(obj, "mtllib")
    maps = [texture for library in libraries if library.is_file() for texture in named(library, "map_Kd")]
    return next((file for file in libraries + maps if not file.is_file()), None)


def write_mesh(path: Path, mesh: Mesh) -> None:
    """With vertex colours. A .glb is turned to y up and linear colours, as glTF requires; other formats stay z up."""
    import trimesh

    colours = mesh.vertex_colours
    if path.suffix == ".glb":
        mesh, colours = mesh.turned("x", -np.pi / 2), colours**GAMMA
    with atomic_write(path) as draft:
        trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=to_uint8(colours), process=False).export(draft)
