"""What a glTF file's header says, checked before trimesh reads the rest. It passes over what it cannot load."""

import io
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from viewaudit.data.named_files import require_named
from viewaudit.data.shape_limits import require_size
from viewaudit.errors import UserError

COMPRESSIONS = {"draco": "Draco", "meshopt": "meshopt"}  # by a word in their extensions' names
TEXTURE_FORMATS = "PNG", "JPEG", "MPO", "WEBP", "BMP", "GIF", "TIFF", "TGA", None  # None: made by trimesh
UNMOVED = {"offset": [0, 0], "rotation": 0, "scale": [1, 1], "texCoord": 0}
POINTS, TRIANGLES, STRIP = 0, 4, 5


def _header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if path.suffix.lower() == ".gltf":
            return json.load(file)
        magic, _, _, length, _ = struct.unpack("<4s4I", file.read(20))
        if magic != b"glTF" or length > path.stat().st_size:
            raise ValueError("it is cut short, or is not a GLB file")
        return json.loads(file.read(length))


class GltfFile:
    def __init__(self, path: Path, textured: bool) -> None:
        self.path, header = path, _header(path)
        for word, name in COMPRESSIONS.items():
            if any(word in extension for extension in header.get("extensionsRequired", ())):
                raise UserError(f"{path} is compressed with {name}, which is not read. Export it without compression.")
        self._require_size(header)
        self.source = io.StringIO(json.dumps(header)) if path.suffix.lower() == ".gltf" else None  # with no BOM
        used = {
            primitive["material"]
            for mesh in header.get("meshes", ())
            for primitive in mesh["primitives"]
            if textured and "material" in primitive and primitive.get("mode", TRIANGLES) in (TRIANGLES, STRIP)
        }
        maps = [own for index in sorted(used) if (own := _colour_maps(header["materials"][index]))]
        self.textured_materials = len(maps)
        if any(_is_moved(entry) for own in maps for entry in own):
            raise UserError(
                f"{path} moves a texture by KHR_texture_transform, which is not read. Bake that into its coordinates."
            )
        textures = [header["textures"][entry["index"]] for own in maps for entry in own]
        sources = [own for texture in textures for own in (texture, *texture.get("extensions", {}).values())]
        images = [header["images"][own["source"]] for own in sources if "source" in own]
        files = {
            entry["uri"]: require_named(path, unquote(entry["uri"]), purpose)
            for purpose, entries in (("geometry", header.get("buffers", ())), ("texture", images))
            for entry in entries
            if not entry.get("uri", "data:").startswith("data:")
        }
        require_size(path, size=sum(file.stat().st_size for file in (path, *files.values())))
        self.files = {uri: file.read_bytes() for uri, file in files.items()}

    def _require_size(self, header: dict[str, Any]) -> None:
        """A mesh counts once for each node that shows it."""
        counts = [accessor["count"] for accessor in header.get("accessors", ())]
        require_size(self.path, points=max(counts, default=0))
        faces, points = [], []
        for mesh in header.get("meshes", ()):
            positions = [own["attributes"]["POSITION"] for own in mesh["primitives"]]
            if any("sparse" in header["accessors"][index] for index in positions):
                raise UserError(f"{self.path} has sparse positions, which are not read. Export it without them.")
            points.append(sum(counts[index] for index in positions))
            faces.append(
                sum(
                    counts[own.get("indices", position)] // (1 if own.get("mode") == STRIP else 3)
                    for own, position in zip(mesh["primitives"], positions, strict=True)
                    if own.get("mode") != POINTS
                )
            )
        shown = [node["mesh"] for node in header.get("nodes", ()) if "mesh" in node]
        for meshes in (shown, range(len(faces))):
            require_size(self.path, sum(faces[index] for index in meshes), sum(points[index] for index in meshes))

    def require_textures(self, parts: list[Any]) -> None:
        materials = [getattr(getattr(part, "visual", None), "material", None) for part in parts]
        images = {id(own): image for own in materials if (image := getattr(own, "baseColorTexture", None))}
        if sum(image.format in TEXTURE_FORMATS for image in images.values()) < self.textured_materials:
            raise UserError(f"A texture of {self.path} is damaged, too large, or in a format such as KTX2.")


def _is_moved(colour_map: dict[str, Any]) -> bool:
    return UNMOVED | colour_map.get("extensions", {}).get("KHR_texture_transform", {}) != UNMOVED


def _colour_maps(material: dict[str, Any]) -> list[dict[str, Any]]:
    """What trimesh makes its base colour from."""
    older = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    if "diffuseTexture" in older:
        return [older[key] for key in ("diffuseTexture", "specularGlossinessTexture") if key in older]
    base = material.get("pbrMetallicRoughness", {}).get("baseColorTexture")
    return [base] if base else []
