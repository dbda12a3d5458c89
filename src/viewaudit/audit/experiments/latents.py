"""Encoding the training views once, for every training on those objects."""

import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import torch

from viewaudit.data.render_folders import LIST, RenderFolders
from viewaudit.data.views import ObjectViews, object_tasks, training_views
from viewaudit.devices import default_device
from viewaudit.errors import UserError
from viewaudit.files import RESUME, write_text
from viewaudit.plain_path import plain
from viewaudit.processes import launch, process_count
from viewaudit.progress import progress
from viewaudit.runs.fingerprints import Subfolders
from viewaudit.zero123.checkpoints import load_model, model_config
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.latent_cache import encode_views, record_type

LATENTS = "latents.npy"


@dataclass(frozen=True)
class Encoding:
    base: Path  # whose VAE and CLIP are used
    objects: int
    views: int
    renders: Subfolders | None = None  # in Objaverse's layout; None: built-in objects


def _views(config: Encoding, tuned: ModelConfig, task: range) -> ObjectViews:
    if config.renders is None:
        return training_views(len(task), config.views, tuned.image_size, tuned.cameras, task.start)
    names = config.renders.names[task.start : task.stop]
    return RenderFolders(config.renders.root, names, config.views, tuned.image_size).read_all()


def _mark(records: np.ndarray) -> bytes:
    return zlib.crc32(records.tobytes()).to_bytes(4)


def _encode_share(config: Encoding, folder: Path, accelerator: Any) -> None:
    """The processes take turns at the tasks. A task leaves its checksum once its records are on the disk."""
    torch.backends.cuda.matmul.allow_tf32 = not plain()  # as many bits as are stored
    own = object_tasks(config.objects)[accelerator.process_index :: accelerator.num_processes]
    layout, marks = np.load(folder / LATENTS, mmap_mode="r"), {task: folder / RESUME / str(task.start) for task in own}
    tasks = [
        task
        for task, mark in marks.items()
        if not mark.exists() or mark.read_bytes() != _mark(layout[task.start : task.stop])
    ]
    if not tasks:
        return
    model = load_model(config.base, "cpu")
    model.unet = torch.nn.Identity()  # not needed here
    model.to(default_device())
    read = partial(_views, config, model.config.with_camera_control())
    # Written as a file, since a full disk kills a process that writes through a map.
    with ThreadPoolExecutor(1) as reader, (folder / LATENTS).open("r+b") as file:
        coming = reader.submit(read, tasks[0])
        for number, task in enumerate(progress(tasks, "encoding views", len(own), len(own) - len(tasks)), 1):
            views = coming.result()
            if number < len(tasks):
                coming = reader.submit(read, tasks[number])
            file.seek(layout.offset + task.start * layout.strides[0])
            file.write((records := encode_views(model, views)).tobytes())
            file.flush()
            os.fsync(file.fileno())
            marks[task].write_bytes(_mark(records))


def _has_layout(path: Path, kind: np.dtype, shape: tuple[int, int]) -> bool:
    try:
        found = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError, SyntaxError, TypeError, TokenError):  # all come of a bad header
        return False
    return (found.dtype, found.shape, found.offset + found.nbytes) == (kind, shape, path.stat().st_size)


def latents(config: Encoding, folder: Path) -> dict[str, Any]:
    path, marks, count = folder / LATENTS, folder / RESUME, process_count()
    kind, shape = record_type(model_config(config.base)), (config.objects, config.views)
    if not (marks.exists() and _has_layout(path, kind, shape)):
        shutil.rmtree(marks, ignore_errors=True)
        np.lib.format.open_memmap(path, "w+", kind, shape)
        marks.mkdir()
    try:
        launch(partial(_encode_share, config, folder), min(count, len(object_tasks(config.objects))), folder)
    except UserError as error:
        # Each repair starts the encoding again, so they had better all be known at once.
        if config.renders and (
            bad := RenderFolders(config.renders.root, config.renders.names, config.views, 8).unreadable()
        ):
            write_text(listed := folder / "unreadable.txt", "\n".join(bad) + "\n")
            remedy = f"Repair the {len(bad):,} objects in {listed}, or take them out of {LIST}."
            raise UserError(f"{error} {remedy}") from error
        raise
    return {"views": config.objects * config.views, "bytes": path.stat().st_size}
