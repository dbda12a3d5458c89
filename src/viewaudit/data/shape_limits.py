"""How large a mesh or a point cloud may be."""

from functools import partial
from pathlib import Path

from viewaudit.errors import UserError

MAX_FACES = 10_000_000
MAX_POINTS = 3 * MAX_FACES  # some formats share no vertex between faces
MAX_BYTES = 2_000_000_000
MAX_TEXELS = 2**29  # in all of a mesh's colour textures: 32 of 4096 px


def require_size(path: Path, faces: int = 0, points: int = 0, size: int = 0, texels: int = 0) -> None:
    for count, limit, unit in (
        (faces, MAX_FACES, "faces"),
        (points, MAX_POINTS, "points"),
        (size, MAX_BYTES, "bytes"),
        (texels, MAX_TEXELS, "texture pixels"),
    ):
        if count > limit:
            raise UserError(f"{path} has {count:,} {unit}, and the limit is {limit:,}. Simplify it first.")


def count_in(path: Path, *marks: bytes) -> int:
    """How often they occur, without holding the file. One that straddles two blocks is missed."""
    with path.open("rb") as file:
        return sum(block.count(mark) for block in iter(partial(file.read, 2**24), b"") for mark in marks)
