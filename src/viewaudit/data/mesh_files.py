"""The one reader and writer of mesh files."""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from viewaudit.data.gltf_files import GltfFile
from viewaudit.data.images import open_image, to_uint8
from viewaudit.data.named_files import require_named
from viewaudit.data.obj_files import ObjFile
from viewaudit.data.shape_limits import count_in, require_size
from viewaudit.errors import UserError, choose, require_file, require_folder
from viewaudit.files import atomic_write, visible_files
from viewaudit.geometry.meshes import Mesh, merge

GLTF = {".glb", ".gltf"}
SUFFIXES = {*GLTF, ".obj", ".ply", ".stl"}
BAKED_SIDE = 2048  # texels: tiles are shrunk to fit
GAMMA = 2.2  # glTF stores colours in linear light
TURNS_TO_Z_UP = {"z": 0.0, "y": np.pi / 2}


def find_meshes(folder: Path) -> list[Path]:
    paths = [path for path in visible_files(require_folder(folder, "mesh")) if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise UserError(f"There are no meshes ({', '.join(sorted(SUFFIXES))}) in {folder}.")
    return paths


class Parts(NamedTuple):
    shapes: dict[str, Any]  # trimesh's meshes and point clouds
    placings: list[tuple[np.ndarray, str]]  # a [4, 4] matrix for each time that a shape is shown
    obj: ObjFile | None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each of trimesh's parsers fails in its own way
        raise UserError(f"Cannot read the mesh {path}: {error}") from error


def _ply_files(path: Path, textured: bool) -> dict[str, bytes]:
    """The texture that its header names, once the header's sizes are checked."""
    with path.open("rb") as file:
        header = file.read(2**16).partition(b"end_header")[0].decode(errors="replace")
    counts = {name: int(count) for name, count in re.findall(r"element\s+(\w+)\s+(\d+)", header)}
    require_size(path, counts.pop("face", 0), max(counts.values(), default=0))
    names = re.findall(r"(?i)comment\s+TextureFile\s+(.*\S)", header) if textured else []
    if names[1:]:
        raise UserError(f"{path} has several textures, which are not read from a PLY file. Export it as GLB or OBJ.")
    files = {name: require_named(path, name, "texture") for name in names}
    for texture in files.values():
        open_image(texture)  # trimesh would pass over a damaged one
    return {name: texture.read_bytes() for name, texture in files.items()}


def load_parts(path: Path, textured: bool) -> Parts:
    """trimesh opens no other file: it is handed those that the mesh needs."""
    import trimesh

    size, suffix = require_file(path, "mesh").stat().st_size, path.suffix.lower()
    if suffix not in {*SUFFIXES, ".off"}:  # trimesh would unpack archives, too
        raise UserError(f"{path} is not in a mesh format that is read: {', '.join(sorted(SUFFIXES))}.")
    require_size(path, size=size)
    with _reading(path), path.open("rb") as file:
        obj = ObjFile(path, textured) if suffix == ".obj" else None
        gltf = GltfFile(path, textured) if suffix in GLTF else None
        files = {"materials": obj.materials.encode()} if obj else gltf.files if gltf else {}
        if suffix == ".ply":
            files = _ply_files(path, textured)
        elif suffix == ".stl":
            stated = int.from_bytes(file.read(84)[80:], "little")
            require_size(path, faces=stated if size == 84 + 50 * stated else count_in(path, b"endfacet"))
            file.seek(0)
        source = obj.source if obj else (gltf and gltf.source) or file
        scene = trimesh.load_scene(source, suffix[1:], files, process=False, skip_materials=not textured)
        if gltf:
            gltf.require_textures(list(scene.geometry.values()))
        return Parts(dict(scene.geometry), [scene.graph[node] for node in scene.graph.nodes_geometry], obj)


def placed(mesh: Mesh, matrix: np.ndarray) -> Mesh:
    """By a [4, 4] matrix. Faces stay outwards in a mirror image."""
    mesh = mesh.rotated(matrix[:3, :3]).moved(matrix[:3, 3])
    return replace(mesh, faces=mesh.faces[:, ::-1]) if np.linalg.det(matrix[:3, :3]) < 0 else mesh


def read_mesh(path: Path, up: str = "z", textured: bool = True) -> Mesh:
    """With +z up. `up` names the file's own up axis, which no format states reliably."""
    turn = choose("up axis", up, TURNS_TO_Z_UP)
    return surface_of(load_parts(path, textured), path, textured).turned("x", turn)


def surface_of(parts: Parts, path: Path, textured: bool) -> Mesh:
    with _reading(path):
        shapes = {name: own for name, own in parts.shapes.items() if len(getattr(own, "faces", ()))}
        require_size(path, faces=sum(len(own.faces) for own in shapes.values()))  # polygons are triangles by now
        meshes = {name: Mesh(np.array(own.vertices), np.array(own.faces)) for name, own in shapes.items()}
        if any(not 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices) for mesh in meshes.values()):
            raise ValueError("a face names a vertex that is not there")
        meshes = {name: mesh for name, mesh in meshes.items() if mesh.area_normals.any()}
        placings = [(matrix, name) for matrix, name in parts.placings if name in meshes and matrix[:3, :3].any()]
        if textured:
            colouring = _Colouring(path, parts.obj, merged=len(placings) > 1)
            meshes = {name: colouring.apply(mesh, shapes[name].visual) for name, mesh in meshes.items()}
    shown = [placed(meshes[name], matrix) for matrix, name in placings]
    if not shown or not all(np.isfinite(mesh.vertices).all() for mesh in shown):
        raise UserError(f"{path} holds no surface: it is empty, a point cloud, or has vertices that are not finite.")
    return merge(shown)


class _Colouring:
    """Colours the parts of one file. Those that share a texture get the same array, which `merge` stores once."""

    def __init__(self, path: Path, obj: ObjFile | None, merged: bool) -> None:
        self.path, self.obj, self.merged = path, obj, merged
        self.exponent = 1 / GAMMA if path.suffix.lower() in GLTF else 1
        self.textures: dict[Hashable, np.ndarray] = {}
        self.width = self.height = 0  # of them all, stacked

    def _shared(self, key: Hashable, make: Callable[[], Image.Image]) -> np.ndarray:
        if key not in self.textures:
            image = make()
            self.width, self.height = max(self.width, image.width), self.height + image.height
            require_size(self.path, texels=self.width * self.height)
            self.textures[key] = np.array(image.convert("RGB"))
        return self.textures[key]

    def apply(self, mesh: Mesh, visual: Any) -> Mesh:
        if visual.kind != "texture":
            return mesh.painted((np.array(visual.vertex_colors[:, :3]) / 255) ** self.exponent)
        material, uvs = visual.material, visual.uv
        image = getattr(material, "baseColorTexture", None)
        if getattr(material, "image", None) and material.image.format:  # trimesh's placeholder has no format
            image = material.image
        if uvs is not None and self.obj and (own := self.obj.colour_map(material)):
            texture, uvs = self._shared(own.file, lambda: open_image(own.file, False)), uvs * own.scale + own.offset
        elif uvs is not None and image is not None:
            texture = self._shared(id(image), lambda: image)
            if (tint := getattr(material, "baseColorFactor", None)) is not None and tint[:3].min() < 255:
                mesh = mesh.painted((tint[:3] / 255) ** self.exponent)
        elif (colours := visual.vertex_attributes.get("color")) is not None:
            full = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
            return mesh.painted((np.array(colours[:, :3], float) / full) ** self.exponent)
        else:
            return mesh.textured(to_uint8((material.main_color[:3] / 255) ** self.exponent).reshape(1, 1, 3))
        uvs = np.array(uvs) * (1, -1) + (0, 1)
        if not np.isfinite(uvs).all():
            raise ValueError("its texture coordinates are not finite")
        if self.merged:
            uvs, texture = self._with_repeats_baked(uvs, texture)
        return replace(mesh, uvs=uvs, texture=texture)

    def _with_repeats_baked(self, uvs: np.ndarray, texture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates [V, 2] within [0, 1], and the texture tiled to match, since a merged texture cannot repeat."""
        low = np.floor(uvs.min(axis=0))
        repeats = np.maximum(np.ceil(uvs.max(axis=0)) - low, 1)
        if not (repeats <= BAKED_SIDE).all():
            raise UserError(f"A texture in {self.path} repeats more than {BAKED_SIDE} times on a side. Bake it first.")
        across, down = repeats.astype(int)

        def tiled() -> Image.Image:
            size = min(texture.shape[1], BAKED_SIDE // across), min(len(texture), BAKED_SIDE // down)
            tile = Image.fromarray(texture).resize(size, Image.Resampling.BOX)
            return Image.fromarray(np.tile(np.asarray(tile), (down, across, 1)))

        return (uvs - low) / repeats, self._shared((id(texture), across, down), tiled) if across * down > 1 else texture


def write_mesh(path: Path, mesh: Mesh) -> None:
    """With vertex colours. A .glb is turned to y up and linear colours, as glTF requires; other formats stay z up."""
    import trimesh

    colours = mesh.vertex_colours
    if path.suffix == ".glb":
        mesh, colours = mesh.turned("x", -np.pi / 2), colours**GAMMA
    with atomic_write(path) as draft:
        trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=to_uint8(colours), process=False).export(draft)
