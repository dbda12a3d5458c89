"""Renders with their cameras, in the four layouts that Zero-1-to-3's code reads.

| Layout | In each object's folder | Cameras |
| Objaverse | `000.png`, with `valid_paths.json` one level up | `000.npy`, world-to-camera |
| GSO | `render_mvs/model/000.png`, `render_mvs/model_norm.obj` | `000.npy`, world-to-camera |
| RTMV | `00000.png`, `scene.ply` | `transforms.json`, camera-to-world |
| nerf_wild | the file that each frame names | `transforms_train.json`, camera-to-world |

As in that code, only a camera's centre is used.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
from PIL import Image

from viewaudit.data.images import SUFFIXES, over, read_rgba, to_uint8
from viewaudit.data.named_files import file_named_by
from viewaudit.data.views import ObjectViews
from viewaudit.errors import UserError, require_file, require_folder
from viewaudit.files import read_json
from viewaudit.geometry.cameras import orbits_from_centres
from viewaudit.threads import ordered_map

Layout = Literal["Objaverse", "GSO", "RTMV", "nerf_wild"]

LIST = "valid_paths.json"
TRAINING_PERCENT = 99
WILD_RADIUS = 2.0  # the 3D script moves the input's camera to this distance
_MARKS: dict[Layout, str] = {
    "Objaverse": "000.npy",
    "GSO": "render_mvs/model/000.npy",
    "RTMV": "00000.png",
    "nerf_wild": "transforms_train.json",
}
_MESHES = {"GSO": "render_mvs/model_norm.obj", "RTMV": "scene.ply"}


def orbit_of_worldtocam(path: Path) -> np.ndarray:
    """[3], from a `.npy` matrix. A camera that looks at the origin has the shift (0, 0, -r) in no other convention."""
    try:
        stored = np.lib.format.open_memmap(require_file(path, "camera"), "r")  # its shape is known before it is read
        matrix = np.array(stored, float) if stored.shape in ((3, 4), (4, 4)) else np.zeros((3, 4))
    except (OSError, EOFError, ValueError) as error:
        raise UserError(f"Cannot read the camera {path}: {error}") from error
    if not np.isfinite(matrix).all() or not matrix[:3, 3].any():
        raise UserError(f"{path} must hold a finite 3×4 matrix, of a camera away from the origin.")
    rotation, shift = matrix[:3, :3], matrix[:3, 3]
    direction = shift / np.linalg.norm(shift)
    if np.abs(rotation @ rotation.T - np.eye(3)).max() > 0.01 or np.linalg.det(rotation) < 0:
        seems = "scaled, mirrored or multiplied by the intrinsics"
    elif direction[2] < -0.999:
        if abs(rotation[0, 2]) < 0.05 and rotation[1, 2] > -0.05:  # the horizon is level, and the sky above it
            return orbits_from_centres(-rotation.T @ shift)
        seems = "of a rolled camera, or of a world whose up axis is not z"
    elif abs(direction @ rotation[:, 2]) > 0.999:  # a camera-to-world matrix has its centre along its own z axis
        seems = "camera-to-world"
    else:
        seems = "in OpenCV's axes" if direction[2] > 0.999 else "of a camera that does not look at the origin"
    raise UserError(f"{path} must be world-to-camera in OpenGL's axes, and seems to be {seems}.")


def _frame(path: Path, index: int) -> tuple[dict[str, Any], np.ndarray]:
    """One frame of a JSON file of camera-to-world matrices, and its orbit [3]."""
    content = read_json(require_file(path, "camera"))
    try:
        frame = content["frames"][index]
        back, centre = np.array(frame["transform_matrix"], float)[:3, [2, 3]].T
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"{path} has no frame {index} with a 4×4 transform_matrix.") from error
    inverted = np.hypot(*centre[:2]) < 1e-4 * abs(centre[2]) and np.hypot(*back[:2]) > 0.05  # the shift (0, 0, ±r)
    if inverted or not (np.isfinite(centre).all() and centre.any()):
        raise UserError(f"Frame {index} of {path} must be camera-to-world, with its centre in the last column.")
    return frame, orbits_from_centres(centre)


@dataclass(frozen=True)
class RenderedObject:
    folder: Path
    layout: Layout

    @property
    def has_mesh(self) -> bool:
        return self.layout in _MESHES

    @property
    def mesh_file(self) -> Path:
        if not self.has_mesh:
            raise UserError(f"{self.folder} is in the {self.layout} layout, which has no true mesh to score against.")
        return self.folder / _MESHES[self.layout]

    def locate(self, index: int) -> tuple[Path, np.ndarray]:
        """A view's image file and its orbit [3]."""
        if self.layout == "RTMV":
            return self.folder / f"{index:05}.png", _frame(self.folder / "transforms.json", index)[1]
        if self.layout == "nerf_wild":
            frame, orbit = _frame(self.folder / _MARKS["nerf_wild"], index)
            name = str(frame.get("file_path", "")).replace("\\", "/")
            suffix = "" if Path(name).suffix.lower() in SUFFIXES else ".png"
            file = self.folder / (name + suffix)
            if not file.is_file():
                file = file_named_by(self.folder / _MARKS["nerf_wild"], name + suffix) or file
            return file, np.append(orbit[:2], WILD_RADIUS)
        stem = (self.folder / _MARKS[self.layout]).with_name(f"{index:03}")
        return stem.with_suffix(".png"), orbit_of_worldtocam(stem.with_suffix(".npy"))

    def view(self, index: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The image [size, size, 3] uint8, on white and not reframed, and its orbit [3]."""
        path, orbit = self.locate(index)
        rgba = read_rgba(path)
        if rgba.shape[0] != rgba.shape[1]:
            raise UserError(f"{path} must be square, since its camera's field of view is.")
        training = self.layout == "Objaverse"
        if training:  # the training loader whitens what is wholly transparent, and blends nothing
            rgba[..., 3] = rgba[..., 3] > 0
        method = Image.Resampling.BILINEAR if training else Image.Resampling.BICUBIC
        return np.array(Image.fromarray(to_uint8(over(rgba))).resize((size, size), method)), orbit


def rendered_object(folder: Path) -> RenderedObject | None:
    return next((RenderedObject(folder, own) for own, mark in _MARKS.items() if (folder / mark).is_file()), None)


def objaverse_split(root: Path) -> tuple[list[str], list[str]]:
    """The listed folders for training, and the last hundredth for validation. The order is the list's."""
    names = read_json(require_file(require_folder(root, "render") / LIST, "object list"))
    if not (isinstance(names, list) and len(names) > 1 and all(isinstance(name, str) for name in names)):
        raise UserError(f"{root / LIST} must be a list of at least two folder names.")
    boundary = len(names) * TRAINING_PERCENT // 100
    return names[:boundary], names[boundary:]


def find_rendered_objects(root: Path) -> list[RenderedObject]:
    """The objects to test on, if there are any. Of Objaverse's, only those for validation."""
    if (root / LIST).is_file():
        return [RenderedObject(root / name, "Objaverse") for name in objaverse_split(root)[1]]
    folders = (path for path in sorted(root.iterdir()) if not path.name.startswith("."))
    objects = [found for folder in (root, *folders) if (found := rendered_object(folder))]
    if any(found.layout == "nerf_wild" for found in objects):
        raise UserError(f"{root} is in the nerf_wild layout, which has nothing to score. Use `viewaudit reconstruct`.")
    return objects


@dataclass(frozen=True)
class RenderFolders:
    """Objaverse's training views, read when asked for. A bad file is an error: the released loader trains on grey."""

    root: Path
    names: Sequence[str]
    views: int
    size: int

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.names), self.views

    def read(self, objects: Sequence[int], views: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Images [B, size, size, 3] uint8 and orbits [B, 3]."""

        def one(index: int, view: int) -> tuple[np.ndarray, np.ndarray]:
            return RenderedObject(self.root / self.names[index], "Objaverse").view(view, self.size)

        with ThreadPoolExecutor(joblib.cpu_count() + 4) as pool:  # the spare threads wait for the disk
            images, orbits = zip(*pool.map(one, objects, views), strict=True)
        return np.stack(images), np.stack(orbits)

    def unreadable(self) -> list[str]:
        """The names of the objects that have a bad or missing view."""

        def is_bad(name: str) -> bool:
            try:
                for view in range(self.views):
                    RenderedObject(self.root / name, "Objaverse").view(view, self.size)
            except UserError:
                return True
            return False

        return list(compress(self.names, ordered_map(is_bad, self.names)))

    def read_all(self) -> ObjectViews:
        objects, views = np.indices(self.counts).reshape(2, -1).tolist()
        return ObjectViews(*(part.reshape(*self.counts, *part.shape[1:]) for part in self.read(objects, views)))
