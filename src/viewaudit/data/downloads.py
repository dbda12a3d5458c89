"""Fetching a dataset. Its folder appears whole or not at all.

All work is done in the hidden sibling `.<name>.partial`. Finished downloads wait there until the dataset is in place,
and everything unfinished is in its `draft` folder, which each attempt discards.
"""

import errno
import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pooch
import requests
from filelock import FileLock, Timeout
from tqdm import tqdm

from viewaudit.data.archives import CHUNK, Room, byte_progress, unpack
from viewaudit.data.datasets import Archive, Dataset
from viewaudit.errors import UserError

PATIENCE = 60  # seconds of silence from a server

Tell = Callable[[str], None]


@dataclass
class _Receiver:
    """The file that pooch writes to. It hashes on the way, where `pooch.retrieve` would read a terabyte again."""

    file: IO[bytes]
    room: Room
    bar: tqdm
    digest: Any = field(default_factory=hashlib.sha256)

    def expect(self, response: requests.Response, **_: Any) -> None:
        length = response.headers.get("Content-Length", "")
        if response.status_code == requests.codes.ok and length.isdecimal():
            self.room.require(int(length), copies=2)  # unpacked, it takes at least as much again
            self.bar.reset(int(length))

    def write(self, chunk: bytes) -> None:
        self.room.require(self.file.tell() + len(chunk))
        self.file.write(chunk)
        self.digest.update(chunk)
        self.bar.update(len(chunk))

    def flush(self) -> None:
        self.file.flush()


def _download(url: str, path: Path, limit_gigabytes: float) -> str:
    """Returns the SHA-256."""
    with path.open("wb") as file, byte_progress(f"Downloading {path.name}") as bar:
        receiver = _Receiver(file, Room(url, path.parent, limit_gigabytes), bar)
        pooch.HTTPDownloader(chunk_size=CHUNK, timeout=PATIENCE, hooks={"response": receiver.expect})(
            url, receiver, None
        )
    return receiver.digest.hexdigest()


def _reason(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer broke off"
    if isinstance(error, requests.exceptions.SSLError):
        return "no trusted connection could be made"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "there is no network, or the server does not answer"
    return str(error)


def _verify(archive: Archive, source: str | Path, digest: str, tell: Tell) -> None:
    if archive.sha256 is None:
        tell(f"{archive.name} has SHA-256 {digest}. None is known for it, so this was not checked against anything.")
    elif digest == archive.sha256:
        tell(f"{archive.name} matches its known SHA-256.")
    else:
        raise UserError(
            f"{source} has SHA-256 {digest}, and should have {archive.sha256}. It is damaged or another file, so it "
            "was not unpacked."
        )


def _obtain(archive: Archive, data: Path, draft: Path, mirror: str | None, limit_gigabytes: float, tell: Tell) -> Path:
    """The user's own copy, or an earlier download, or a new one."""
    theirs, ours = data / archive.name, draft.parent / archive.name
    if found := next((path for path in (theirs, ours) if path.is_file()), None):
        if archive.sha256:
            tell(f"Using {found}.")
            _verify(archive, found, pooch.file_hash(str(found)), tell)
        else:
            tell(f"Using {found}. No checksum is known for it, so it was not checked against anything.")
        return found
    url = f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.url
    try:
        digest = _download(url, draft / archive.name, limit_gigabytes)
    except requests.RequestException as error:
        raise UserError(
            f"Cannot download {url}: {_reason(error)}. Try again, give a --mirror, or get the file another way "
            f"(`wget -c` can resume), save it as {theirs} and fetch again."
        ) from error
    _verify(archive, url, digest, tell)
    return (draft / archive.name).rename(ours)


def _install(dataset: Dataset, data: Path, folder: Path, mirror: str | None, tell: Tell) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(
            f"{folder} is in the way: it is neither an empty folder nor {dataset.title}. Move it, or choose another "
            f"--data. An archive that you downloaded yourself belongs directly in {data}."
        )
    if folder.is_mount():
        raise UserError(f"{folder} is a mount point, which cannot be replaced. Give a --data folder inside it.")
    draft = folder.with_name(f".{folder.name}.partial") / "draft"
    if draft.exists():
        shutil.rmtree(draft)
    draft.mkdir(parents=True)
    try:
        parts = []
        for index, archive in enumerate(dataset.archives):
            file = _obtain(archive, data, draft, mirror, dataset.limit_gigabytes, tell)
            parts.append(unpack(file, draft / str(index), dataset.limit_gigabytes))
        whole = parts.pop()
        for path in [path for part in parts for path in part.iterdir()]:
            path.replace(whole / path.name)
        if folder.exists():
            folder.rmdir()  # which fails if something was put there meanwhile
        whole.rename(folder)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(f"The disk of {folder.parent} is full. Make room, and fetch again.") from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(draft.parent)


def fetch(dataset: Dataset, data: Path, mirror: str | None, tell: Tell) -> None:
    """Download and unpack a dataset that has archives, unless it is there. `mirror` is a URL that holds them all."""
    folder = (data / dataset.name).resolve()  # it may be a link to a larger disk
    if not dataset.is_in(data):
        data.mkdir(parents=True, exist_ok=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_name(f".{folder.name}.lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            tell(f"Waiting for another fetch of {dataset.name}.")
            held = lock.acquire()
        with held:
            if not dataset.is_in(data):
                tell(f"Fetching {dataset.title} ({dataset.credit}). Terms: {dataset.terms}.")
                _install(dataset, data, folder, mirror, tell)
                tell(f"{dataset.title} is in {data / dataset.name}.")
                return
    tell(f"{data / dataset.name} is already there, and was left as it is.")
