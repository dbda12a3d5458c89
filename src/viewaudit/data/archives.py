"""Unpacking zip and tar archives that nobody vouches for.

tarfile's own "data" filter is missing before Python 3.11.4, and strips a leading slash where we refuse it. So the
members of both formats are written here, under one set of rules.
"""

import gzip
import os
import shutil
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import IO, Any, Literal

from tqdm import tqdm

from viewaudit.errors import UserError

CHUNK = 2**20
ENTRY_BYTES = 512  # charged for each member, so that endless empty files also reach the limit
LONGEST_HEADER = 2**20  # bytes of a tar member's long name or attributes, which tarfile reads whole
_LONGEST_LINK = 4096
_HEADERS = tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE
# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError, UnicodeError

Kind = Literal["file", "folder", "link", "special"]


def byte_progress(label: str, total: int | None = None) -> tqdm:
    pause = 0.5 if sys.stderr.isatty() else 30  # a log file keeps every update, for days
    return tqdm(desc=label, total=total, unit="B", unit_scale=True, leave=False, mininterval=pause, maxinterval=pause)


class Room:
    """What an archive may take up in a folder: no more than its stated limit, or than is free there now."""

    def __init__(self, name: str, folder: Path, limit_gigabytes: float) -> None:
        self.name, self.folder, self.limit_gigabytes = name, folder, limit_gigabytes
        self.free = shutil.disk_usage(folder).free

    def require(self, size: int, copies: int = 1) -> None:
        if size > self.limit_gigabytes * 1e9:
            raise UserError(f"{self.name} is refused: it is past its dataset's limit of {self.limit_gigabytes:g} GB.")
        if copies * size > self.free:
            raise UserError(
                f"{self.name} needs at least {copies * size / 1e9:.4g} GB, and {self.free / 1e9:.4g} GB are free in "
                f"{self.folder}. Make room, or choose another --data."
            )


@dataclass(frozen=True)
class _Member:
    name: str
    kind: Kind
    size: int
    open: Callable[[], Any]
    target: str  # of a link, from the archive's top


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    kinds: dict[int, Kind] = {0: "file", stat.S_IFREG: "file", stat.S_IFLNK: "link"}
    for info in archive.infolist():
        # A zip's index has no CRC, and zipfile lets an entry with a damaged length swallow those after it.
        if info.header_offset < 0 or info.comment.startswith(b"PK\x01\x02"):
            raise zipfile.BadZipFile("its index is broken")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile expands others unboundedly
            raise UserError(f"{archive.filename} is refused: only zips with the usual compression, deflate, are read.")
        kind = "folder" if info.filename.endswith("/") else kinds.get(stat.S_IFMT(info.external_attr >> 16), "special")
        target = ""
        if kind == "link":
            with archive.open(info) as link:
                target = str(Path(info.filename).parent / link.read(_LONGEST_LINK).decode())
        yield _Member(info.filename, kind, info.file_size, partial(archive.open, info), target)


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses."""
        if self.type in _HEADERS and not 0 <= self.size <= LONGEST_HEADER:
            raise tarfile.ReadError(f"a header claims {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(stream: IO[bytes] | gzip.GzipFile) -> Iterator[_Member]:
    """In one pass, in constant memory."""
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader) as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile remembers every header
            kind: Kind = "file" if info.isfile() else "folder" if info.isdir() else "special"
            if info.issym() or info.islnk():
                kind = "link"
            target = str(Path(info.name).parent / info.linkname) if info.issym() else info.linkname
            yield _Member(info.name, kind, info.size, partial(archive.extractfile, info), target)
    # tarfile takes a cut or broken header for the end, where a whole archive has a second block of zeros.
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it breaks off")
    while stream.read(CHUNK):  # gzip checks its CRC only at the very end
        pass


def _checked(members: Iterable[_Member], room: Room) -> Iterator[_Member]:
    total = 0
    for member in members:
        path = PureWindowsPath(member.name)  # which knows both kinds of slash, and drives
        if path.anchor or ".." in path.parts or "\0" in member.name + member.target:
            raise UserError(f"{room.name} is refused: the path {member.name!r} could leave its folder.")
        if member.kind == "special" or member.size < 0:
            raise UserError(f"{room.name} is refused: {member.name!r} is not a plain file, folder or link.")
        total += member.size + ENTRY_BYTES
        room.require(total)
        yield member


def _members(file: IO[bytes], room: Room) -> Iterable[_Member]:
    """A zip declares its members, so all are checked before the first is written. A tar's are checked as they come."""
    start = file.read(2)  # not the suffix: some servers and browsers remove the gzip layer
    file.seek(0)
    if start == b"PK":
        return list(_checked(_zip_members(zipfile.ZipFile(file)), room))
    return _checked(_tar_members(gzip.GzipFile(fileobj=file) if start == b"\x1f\x8b" else file), room)


def _top(folder: Path, archive: Path) -> Path:
    """The folder, or the single one that wraps everything in it."""
    with os.scandir(folder) as entries:
        visible = (Path(entry) for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX")
        first = list(islice(visible, 2))
    if not first:
        raise UserError(f"{archive} holds no files.")
    return first[0] if len(first) == 1 and first[0].is_dir() else folder


def _write(archive: Path, folder: Path, room: Room) -> Path:
    links = {}
    with archive.open("rb") as file, byte_progress(f"Unpacking {archive.name}", archive.stat().st_size) as bar:
        for member in _members(file, room):
            path = folder / member.name
            (path if member.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
            if member.kind == "link":
                links[path] = Path(os.path.normpath(folder / member.target))
            elif member.kind == "file":
                with member.open() as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy, CHUNK)
                bar.update(file.tell() - bar.n)
    top = _top(folder, archive)
    # Links come last, so nothing is written through one and each lies in a real folder. Their targets are normalised,
    # so no chain of them can climb out either.
    for path, target in links.items():
        if not (path.is_relative_to(top) and target.is_relative_to(top)):
            raise UserError(f"{archive} is refused: the link {str(path.relative_to(folder))!r} leaves its folder.")
        path.symlink_to(os.path.relpath(target, path.parent))
    return top


def unpack(archive: Path, folder: Path, limit_gigabytes: float) -> Path:
    """Unpack into a new, absolute `folder`. Returns where the contents are, below any wrapping folder."""
    folder.mkdir()
    try:
        return _write(archive, folder, Room(str(archive), folder, limit_gigabytes))
    except _DAMAGE as error:
        raise UserError(
            f"{archive} is cut short, damaged or not an archive ({error}). Delete it, and fetch again."
        ) from error
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise UserError(f"{archive} is refused: two of its members clash ({error}).") from error
