"""Reading COLMAP's models, binary or text.

pycolmap's own reader exhausts memory on a cut-off file, ends a name at its first space, and drops images unnoticed
when an editor has removed blank lines.
"""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from viewaudit.data.capture_files import require_few_views
from viewaudit.data.poses import Posed, checked_camera, in_order
from viewaudit.errors import UserError
from viewaudit.files import read_text

MIN_POINTS = 4

Record = tuple[Any, ...]


def _binary_camera(data: bytes, start: int) -> tuple[Record, int]:
    import pycolmap

    key, number, width, height = struct.unpack_from("<IiQQ", data, start)
    model = pycolmap.CameraModelId(number)
    count = len(pycolmap.Camera.create_from_model_id(0, model, 1, 1, 1).params)
    return (key, model.name, width, height, *struct.unpack_from(f"<{count}d", data, start + 24)), start + 24 + 8 * count


def _binary_image(data: bytes, start: int) -> tuple[Record, int]:
    end = data.index(0, start + 64)
    record = *struct.unpack_from("<I7dI", data, start), data[start + 64 : end].decode()
    return record, end + 9 + 24 * struct.unpack_from("<Q", data, end + 1)[0]


def _binary_point(data: bytes, start: int) -> tuple[Record, int]:
    record = struct.unpack_from("<Q3d3BdQ", data, start)
    return record[:7], start + 51 + 8 * record[-1]


def _text_image(line: str) -> Record | None:
    """None for a line of keypoints, which are triples of numbers."""
    fields = line.split()
    if len(fields) % 3 == 0 and re.fullmatch(r"-?\d+", fields[-1]):
        return None
    return tuple(line.split(maxsplit=9))


_PARSERS: dict[str, tuple[Callable[[bytes, int], tuple[Record, int]], Callable[[str], Record | None]]] = {
    "cameras": (_binary_camera, lambda line: tuple(line.split())),
    "images": (_binary_image, _text_image),
    "points3D": (_binary_point, lambda line: tuple(line.split(maxsplit=7)[:7])),
}


def _binary_records(path: Path) -> Iterator[Record]:
    data, position = path.read_bytes(), 8
    for _ in range(struct.unpack_from("<Q", data)[0]):
        record, position = _PARSERS[path.stem][0](data, position)
        yield record
    if position != len(data):
        raise ValueError("its length does not fit its counts")


def _text_records(path: Path) -> Iterator[Record]:
    text, count = read_text(path), 0
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith("#") and (record := _PARSERS[path.stem][1](line)):
            count += 1
            yield record
    if (stated := re.search(r"# Number of \w+: (\d+)", text[:1000])) and count < int(stated[1]):
        raise ValueError(f"it says '{stated[0]}' and holds {count}. If you removed some, remove that line too")


@contextmanager
def _records(folder: Path, name: str) -> Iterator[Iterator[Record]]:
    """Whatever fails within the block becomes one message that names the file."""
    binary = (folder / "cameras.bin").exists()
    path = folder / f"{name}.{'bin' if binary else 'txt'}"
    try:
        yield (_binary_records if binary else _text_records)(path)
    except UserError:
        raise
    except FileNotFoundError as error:
        raise UserError(f"The COLMAP model in {folder} is incomplete or damaged: it has no {path.name}.") from error
    except UnicodeError as error:
        raise UserError(f"{path} is damaged, or names its photos in another encoding than UTF-8.") from error
    except (struct.error, OverflowError) as error:
        raise UserError(f"{path} is incomplete or damaged. Copy it again.") from error
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{path} is incomplete or damaged: {error}.") from error


def _posed(record: Record, cameras: dict[int, Any]) -> Posed:
    import pycolmap

    _, w, x, y, z, tx, ty, tz, camera, name = record
    turn, shift = np.array([x, y, z, w], float), np.array([tx, ty, tz], float)
    if not (abs((length := np.linalg.norm(turn)) - 1) < 0.01 and np.isfinite(shift).all()):
        raise ValueError(f"the pose of {name} is not a unit quaternion and a shift")
    if int(camera) not in cameras:
        raise ValueError(f"{name} has camera {camera}, which the model lacks")
    pose = pycolmap.Rigid3d(pycolmap.Rotation3d(turn if abs(length - 1) < 1e-12 else turn / length), shift)
    return Posed(PurePosixPath(name.replace("\\", "/")), cameras[int(camera)], np.vstack([pose.matrix(), [0, 0, 0, 1]]))


def read_poses(folder: Path) -> list[Posed]:
    """Sorted by name."""
    with _records(folder, "cameras") as records:
        cameras = {
            int(key): checked_camera(model, int(width), int(height), parameters)
            for key, model, width, height, *parameters in records
        }
        if not cameras:
            raise ValueError("it holds no camera")
    with _records(folder, "images") as records:
        listed = list(records)
        require_few_views(len(listed), folder)
        return in_order([_posed(record, cameras) for record in listed], folder)


def read_points(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Positions [P, 3], and colours [P, 3] in [0, 1]. Points that are not finite are left out."""
    with _records(folder, "points3D") as records:
        rows = np.fromiter(((float(key), x, y, z, r, g, b) for key, x, y, z, r, g, b in records), (float, 7))
    rows = rows[rows[:, 0].argsort(kind="stable")]
    rows = rows[np.isfinite(rows).all(axis=1)]
    return rows[:, 1:4].copy(), rows[:, 4:] / 255


def has_points(folder: Path) -> bool:
    """Whether there are enough to start from, without parsing them all."""
    with _records(folder, "points3D") as records:
        return len(list(islice(records, MIN_POINTS))) == MIN_POINTS
