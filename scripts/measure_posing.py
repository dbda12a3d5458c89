"""`viewaudit data pose` and `viewaudit splat` on a capture's photos alone, against the capture's own COLMAP model.

Usage: python scripts/measure_posing.py CAPTURE PHOTOS FOLDER
PHOTOS is the capture's largest images or images_N folder. Run it again to resume.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from viewaudit.data.capture_files import find_capture
from viewaudit.data.colmap_models import read_poses


def viewaudit(*arguments: object) -> None:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "viewaudit", *map(str, arguments)], check=True)
    print(f"{time.perf_counter() - started:.0f} s: viewaudit", *arguments, flush=True)


def print_errors(posed: Path, given: Path) -> None:
    """After the best similarity. Positions are in shares of the cameras' RMS distance from their centre."""
    ours, theirs = ({p.name.stem: p.viewmat for p in read_poses(find_capture(own).model)} for own in (posed, given))
    cameras = [np.linalg.inv([poses[name] for name in ours]) for poses in (ours, theirs)]
    centred = [own[:, :3, 3] - own[:, :3, 3].mean(axis=0) for own in cameras]
    found, true = (own / np.linalg.norm(own.std(axis=0)) for own in centred)
    turn = Rotation.align_vectors(true, found)[0]
    positions = 100 * np.linalg.norm(turn.apply(found) - true, axis=1)
    # Cameras along a line leave the roll about it open, so the rotations get their own alignment.
    turns = Rotation.from_matrix(cameras[1][:, :3, :3] @ cameras[0][:, :3, :3].swapaxes(1, 2))
    angles = np.degrees((turns.mean().inv() * turns).magnitude())
    print(f"Posed {len(ours)} of {len(theirs)}. Missing: {sorted(theirs.keys() - ours.keys())}")
    for name, errors, unit in ("Position", positions, "%"), ("Rotation", angles, "°"):
        print(f"{name} error: median {np.median(errors):.2f}{unit}, largest {errors.max():.2f}{unit}", flush=True)


if __name__ == "__main__":
    capture, photos, folder = map(Path, sys.argv[1:])
    if not (folder / "posed").exists():
        viewaudit("data", "pose", photos, "--out", folder / "posed")
    print_errors(folder / "posed", capture)
    for name, own in ("on-posed", folder / "posed"), ("on-given", capture):
        viewaudit("splat", own, "--out", folder / name)
