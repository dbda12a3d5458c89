"""Every notebook and command, as users start them: cold and warm, on a small input and on one ten times larger.

Cold is from an empty store, and for the small input with no kernel compiled either. Warm is the same command again.
Steps are few, so that what is not training shows. Give `notebooks` or `commands` to time only those.
"""

import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from skimage import data
from tabulate import tabulate
from timing import heading

from viewaudit.data.colmap import write_capture
from viewaudit.data.images import write_image
from viewaudit.data.mesh_files import write_mesh
from viewaudit.data.objects import builtin_object
from viewaudit.data.tabletop import Tabletop, tabletop_capture
from viewaudit.data.views import render_orbits
from viewaudit.geometry.cameras import orbit_from_degrees
from viewaudit.geometry.shapes import ellipsoid
from viewaudit.zero123.field import VoxelField

STEPS = {"finetuning.steps": 10, "reconstruction.steps": 20, "splatting.steps": 100}
COUNTS = {"objects.builtin": 4, "reconstruction.objects": 1, "finetuning.objects": 16, "splatting.views": 16}
COMMANDS = (
    "--help",
    "protocols",
    "data list",
    "doctor",
    "init copy",
    "run --dry-run",
    "data render meshes --out renders",
    "score first truth",
    "score first truth --protocol all --metrics psnr,ssim",
    "explain first truth --metric ssim --value 0.877",
    "rank first second truth --metrics psnr,ssim",
    "score-mesh egg.ply ball.ply --protocol all",
    "views photo.png --azimuth-change 90 --out views",
    "reconstruct photo.png --steps 20 --out object",
    "mesh field.npy --out object",
    "splat capture --steps 100 --out scene",
    "runs list",
    "report",
)


def viewaudit(words: list[str], folder: Path, kernels: Path) -> tuple[float, float, str]:
    """Seconds, the most megabytes that the process held, and what it printed."""
    started, variables = time.perf_counter(), {"NUMBA_CACHE_DIR": str(kernels), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "viewaudit", *words]
    with (log := folder / "log.txt").open("wb") as file:
        process, peak = psutil.Popen(command, cwd=folder, env=os.environ | variables, stdout=file, stderr=file), 0
        while process.poll() is None:
            with suppress(psutil.Error):  # it has just ended
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(log.read_text(encoding="utf-8"))
    return time.perf_counter() - started, peak / 1e6, log.read_text(encoding="utf-8")


def write_inputs(folder: Path, times: int) -> None:
    """`times` as many images, objects, photos, faces, pixels and cells."""
    rng = np.random.default_rng(0)
    for index in range(16 * times):
        crop = data.astronaut()[index : index + 256, 128:384] / 255
        for name, noise in {"truth": 0, "first": 0.02, "second": 0.04}.items():
            write_image(folder / name / f"{index:04}.png", crop + rng.normal(0, noise, crop.shape))
        write_mesh(folder / "meshes" / f"{index:04}.ply", builtin_object(index))
    for name, sides in {"ball": (1, 1, 1), "egg": (1, 0.9, 0.7)}.items():
        write_mesh(folder / f"{name}.ply", ellipsoid(sides, sides=round(100 * times**0.5)))
    (photo,) = render_orbits(builtin_object(0), orbit_from_degrees(20, [30], 2), 256)
    Image.fromarray(photo).resize((round(1000 * times**0.5),) * 2).save(folder / "photo.png")
    field = VoxelField(side := round(32 * times ** (1 / 3)))
    offsets = np.linalg.norm(np.indices((side,) * 3) / side - 0.5, axis=0)
    field.grid.data[0].numpy()[:] = 50 * (0.35 - offsets)
    field.save(folder / "field.npy")
    table = tabletop_capture(Tabletop(views=16 * times, test_views=2 * times, width=256))
    write_capture(folder / "capture", table.train + table.test, table.points, table.point_colours)


def time_commands(root: Path) -> dict[str, list[float]]:
    for times in (1, 10):
        write_inputs(root / f"x{times}", times)
    rows = {}
    for number, command in enumerate(COMMANDS):
        sizes, kernels = ("x1", "x1", "x10", "x10"), root / f"kernels-{number}"
        seconds, peaks, _ = zip(*(viewaudit(command.split(), root / size, kernels) for size in sizes), strict=True)
        rows[command] = [*seconds, *peaks[::2]]
    return rows


def time_notebooks(root: Path) -> dict[str, list[float]]:
    """In order, so each finds the runs and kernels of those before it."""
    rows: dict[str, list[float]] = {}
    for times in (1, 1, 10, 10):
        settings = STEPS | {name: times * count for name, count in COUNTS.items()}
        words = ["run", *(word for name, value in settings.items() for word in ("-p", name, str(value)))]
        (folder := root / f"x{times}").mkdir(exist_ok=True)
        seconds, _, log = viewaudit(words, folder, root / "kernels")
        for name, own in [*re.findall(r"\] (\w+): ([\d.]+) s", log), ("run, in all", seconds)]:
            rows.setdefault(name, []).append(float(own))
    return rows


if __name__ == "__main__":
    heading(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for kind in sys.argv[1:] or ("notebooks", "commands"):
            timed = {"notebooks": time_notebooks, "commands": time_commands}[kind](Path(scratch))
            headers = [f"{kind}, in seconds", "cold", "warm", "×10 cold", "×10 warm", "cold, MB", "×10 cold, MB"]
            headers = headers[: 1 + max(map(len, timed.values()))]
            print(tabulate([(name, *own) for name, own in timed.items()], headers, floatfmt=".1f"), flush=True)
