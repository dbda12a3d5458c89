"""Rendering meshes into a folder of training views, in Objaverse's layout."""

import hashlib
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from viewaudit.data.images import image_key, write_image
from viewaudit.data.mesh_files import GLTF, TURNS_TO_Z_UP, find_meshes, read_mesh
from viewaudit.data.render_folders import LIST
from viewaudit.data.views import random_light
from viewaudit.errors import UserError, choose, require_file, require_outside
from viewaudit.files import read_json, to_json, write_text
from viewaudit.geometry.cameras import CameraBand, opengl_worldtocams, orbit_viewmats, pinhole
from viewaudit.geometry.meshes import Mesh
from viewaudit.geometry.raster import render_mesh
from viewaudit.progress import progress
from viewaudit.threads import ordered_map

SETTINGS = "rendering.json"
SOURCE = "mesh.sha256"  # in each object's folder
VIEWS_AT_ONCE = 12


@dataclass(frozen=True)
class Rendering:
    views: int
    size: int
    up: str | None  # None: as each format has it
    seed: int
    whole_sphere: bool


@dataclass
class Outcome:
    rendered: int
    skipped: int
    failures: list[str]


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogateescape")).digest()[:8])


def _named_meshes(meshes: Path) -> dict[str, Path]:
    if not meshes.is_dir():
        return {require_file(meshes, "mesh").stem: meshes}
    found: dict[str, tuple[str, Path]] = {}
    for file in find_meshes(meshes):
        flat = Path("__".join(file.relative_to(meshes).parts))
        _, first = found.setdefault(image_key(flat), (flat.stem, file))
        if first != file:
            raise UserError(f"{first} and {file} have the same name. Keep only the one that you mean.")
    return dict(found.values())


def _finished(out: Path) -> list[str]:
    return [own.parent.name for own in out.glob(f"[!.]*/{SOURCE}")]


def _require_own(out: Path, rendering: Rendering) -> None:
    """A folder holds renders of one kind, and nothing else is overwritten."""
    if (out / SETTINGS).is_file():
        if (earlier := read_json(out / SETTINGS)) != asdict(rendering) and _finished(out):
            raise UserError(f"{out} was rendered with other settings: {earlier}. Give those, or another folder.")
    elif out.exists() and any(not entry.name.startswith(".") for entry in out.iterdir()):
        raise UserError(f"{out} holds other files. Choose a new or empty folder.")


def _write_views(mesh: Mesh, name: str, folder: Path, rendering: Rendering) -> None:
    """An object's cameras and light depend on its name and the seed, and not on the other objects."""
    mesh, size = mesh.in_unit_cube(), rendering.size
    rng = np.random.default_rng([rendering.seed, _number(name)])
    light, band = random_light(rng), CameraBand((-90, 90)) if rendering.whole_sphere else CameraBand()
    orbits = band.sample(rng, rendering.views)

    def write(view: tuple[int, np.ndarray]) -> None:
        index, image = view
        image[..., 3] = 255 * (image[..., 3] > 0)  # its edge is over white already, and training blends nothing
        write_image(folder / f"{index:03}.png", image)
        np.save(folder / f"{index:03}.npy", opengl_worldtocams(orbits[index]))

    for start in range(0, len(orbits), VIEWS_AT_ONCE):
        viewmats = orbit_viewmats(orbits[start : start + VIEWS_AT_ONCE])
        list(ordered_map(write, enumerate(render_mesh(mesh, viewmats, pinhole(size, size), size, light), start)))


def _digest(mesh: Mesh) -> str:
    """Of what is drawn, which may come from several files. Single precision hides how a library rounded."""
    surface = (own.astype(np.float32) for own in (mesh.vertices, mesh.faces, mesh.vertex_uvs, mesh.vertex_colours))
    return hashlib.sha256(b"".join(own.tobytes() for own in (*surface, mesh.texture))).hexdigest()


def _render_object(file: Path, folder: Path, rendering: Rendering) -> bool:
    """Whether it had to be rendered. Its folder appears whole, or not at all."""
    mesh = read_mesh(file, rendering.up or ("y" if file.suffix.lower() in GLTF else "z"))
    digest = _digest(mesh)
    if folder.exists():
        if not (folder / SOURCE).is_file() or (folder / SOURCE).read_text("utf-8") != digest:
            raise UserError(f"{folder} was not rendered from {file} as it is now. Delete it to render it again.")
        return False
    draft = folder.with_name(".draft")
    shutil.rmtree(draft, ignore_errors=True)  # a killed run's
    try:
        _write_views(mesh, folder.name, draft, rendering)
        write_text(draft / SOURCE, digest)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


def render_set(meshes: Path, out: Path, rendering: Rendering) -> Outcome:
    """A mesh, or every mesh below a folder. One that cannot be read does not stop the rest."""
    choose("up axis", rendering.up or "z", TURNS_TO_Z_UP)
    require_outside(out, meshes)
    files, outcome = _named_meshes(meshes), Outcome(0, 0, [])
    _require_own(out, rendering)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise UserError(f"Another process is rendering into {out}.") from error
    with lock:
        write_text(out / SETTINGS, to_json(asdict(rendering)))
        for name, file in progress(files.items(), "rendering objects", len(files)):
            try:
                fresh = _render_object(file, out / name, rendering)
            except UserError as error:
                outcome.failures.append(str(error))
            else:
                outcome.rendered, outcome.skipped = outcome.rendered + fresh, outcome.skipped + (not fresh)
        # Shuffled, since the first so many are trained on and the last are held out. One object cannot be split.
        names = sorted(_finished(out), key=_number)
        if len(names) > 1:
            write_text(out / LIST, to_json(names))
        else:
            (out / LIST).unlink(missing_ok=True)
    return outcome
