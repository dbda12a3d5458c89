"""Encoding the training views once, for every training on those objects."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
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


def _encode_share(config: Encoding, folder: Path, accelerator: Any) -> None:
    """The processes take turns at the tasks. A task leaves its mark once its records are on the disk."""
    torch.backends.cuda.matmul.allow_tf32 = not plain()  # as many bits as are stored
    own = object_tasks(config.objects)[accelerator.process_index :: accelerator.num_processes]
    tasks = [task for task in own if not (folder / RESUME / str(task.start)).exists()]
    if not tasks:
        return
    model = load_model(config.base, "cpu")
    model.unet = torch.nn.Identity()  # not needed here
    model.to(default_device())
    read = partial(_views, config, model.config.with_camera_control())
    layout = np.load(folder / LATENTS, mmap_mode="r")
    # Written as a file, since a full disk kills a process that writes through a map.
    with ThreadPoolExecutor(1) as reader, (folder / LATENTS).open("r+b") as file:
        coming = reader.submit(read, tasks[0])
        for number, task in enumerate(progress(tasks, "encoding views", len(own), len(own) - len(tasks)), 1):
            views = coming.result()
            if number < len(tasks):
                coming = reader.submit(read, tasks[number])
            file.seek(layout.offset + task.start * layout.strides[0])
            file.write(encode_views(model, views).tobytes())
            file.flush()
            os.fsync(file.fileno())
            (folder / RESUME / str(task.start)).touch()


def latents(config: Encoding, folder: Path) -> dict[str, Any]:
    path, marks, count = folder / LATENTS, folder / RESUME, process_count()
    if not (path.exists() and marks.exists()):
        shutil.rmtree(marks, ignore_errors=True)
        np.lib.format.open_memmap(path, "w+", record_type(model_config(config.base)), (config.objects, config.views))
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
