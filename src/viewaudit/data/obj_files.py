"""OBJ and MTL files as modelling programs save them, tidied into what trimesh reads rightly."""

import io
import posixpath
import re
from pathlib import Path
from typing import Any, NamedTuple

from viewaudit.data.named_files import file_named_by, missing_file
from viewaudit.data.shape_limits import count_in, require_size
from viewaudit.files import read_text

# Where Google Scanned Objects keep the texture that their material files misplace or lack.
TEXTURE_PLACES = ("texture.png", "../materials/textures/texture.png")
_OPTION = re.compile(r"-(?:([ost]|mm)((?:\s+[-+]?[\d.]+(?:e[-+]?\d+)?(?=\s)){1,3})|[a-zA-Z]+\s+\S+)\s+")


class ColourMap(NamedTuple):
    file: Path
    scale: tuple[float, ...] = (1, 1)
    offset: tuple[float, ...] = (0, 0)


def _text(path: Path) -> str:
    """Each statement follows a line break directly, and there are no comments."""
    require_size(path, size=path.stat().st_size)
    text = "\n" + read_text(path, errors="replace").replace("\t", " ")
    text = re.sub(r"\n(?: *#.*| +)", "\n", text)
    # Names may hold a #, as 3ds Max's "Material #25" does.
    return re.sub(r"(\n(?:v[tn]?|f|K[ads]) [^#\n]*)#.*", r"\1", text) if "#" in text else text


def _with_absolute_indices(text: str) -> str:
    """A negative index counts back from where it stands. trimesh would count from the end of the file."""
    counts, lines = {"v": 0, "vt": 0, "vn": 0}, text.split("\n")
    for number, line in enumerate(lines):
        keyword, _, rest = line.partition(" ")
        if keyword in counts:
            counts[keyword] += 1
        elif keyword == "f":
            corners = (zip(corner.split("/"), counts.values(), strict=False) for corner in rest.split())
            lines[number] = "f " + " ".join(
                "/".join(str(count + 1 + int(index)) if "-" in index else index for index, count in corner)
                for corner in corners
            )
    return "\n".join(lines)


class ObjFile:
    def __init__(self, path: Path, textured: bool) -> None:
        require_size(path, faces=count_in(path, b"\nf ", b"\nf\t"), points=count_in(path, b"\nv ", b"\nv\t"))
        self.path, text = path, _text(path)
        self.missing: list[str] = []  # material files
        self.maps: dict[str, tuple[str, str]] = {}  # by material: its file's folder, and its map_Kd statement
        statements = re.findall(r"\nmtllib +(.*\S)", text) if textured else []
        self.materials = "".join(self._library(name) for line in statements for name in self._library_names(line))
        text = re.sub(r"\nusemtl .*", lambda line: "\n" + " ".join(line[0].split()), text)
        text = _with_absolute_indices(text) if re.search(r"\nf [^-\n]*-", text) else text
        self.source = io.StringIO("mtllib materials" + text)

    def _library_names(self, line: str) -> list[str]:
        """Spaces may part several names, or lie within one."""
        return [line] if file_named_by(self.path, line) else re.split(r"(?i)(?<=\.mtl) +", line)

    def _library(self, name: str) -> str:
        """Its names and colours. Textures are read later, and only if a face shows them."""
        if (file := file_named_by(self.path, name)) is None:
            self.missing.append(name)
            return ""
        kept, material = "", ""
        for keyword, rest in re.findall(r"(?i)\n(newmtl|Kd|map_Kd) +(.*\S)", _text(file)):
            if keyword.lower() == "map_kd":
                self.maps[material] = file.parent.relative_to(self.path.parent).as_posix(), rest
            else:
                material = " ".join(rest.split()) if keyword.lower() == "newmtl" else material
                kept += f"{keyword} {rest}\n"
        return kept

    def _scan_texture(self) -> Path | None:
        return next((file for place in TEXTURE_PLACES if (file := self.path.parent / place).is_file()), None)

    def colour_map(self, material: Any) -> ColourMap | None:
        if material.name not in self.maps:
            if not self.materials and (file := self._scan_texture()):
                return ColourMap(file)
            if self.missing and f"newmtl {material.name}\n" not in self.materials:
                raise missing_file(self.path, self.missing[0], "texture")
            return None
        (folder, name), options = self.maps[material.name], {}
        while option := _OPTION.match(name):
            options[option[1]], name = tuple(map(float, (option[2] or "").split())), name[option.end() :]
        file = file_named_by(self.path, posixpath.join(folder, name))
        if (file := file or (self._scan_texture() if name == TEXTURE_PLACES[0] else None)) is None:
            raise missing_file(self.path, name, "texture")
        return ColourMap(file, (*options.get("s", ()), 1, 1)[:2], (*options.get("o", ()), 0, 0)[:2])
