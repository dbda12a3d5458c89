"""SSIM, all protocols at once, memory, the Fréchet distance and start-up, each beside its baseline."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import scipy.linalg
import torch
from PIL import Image
from skimage import data
from skimage.metrics import structural_similarity
from timing import heading, median_milliseconds
from torchmetrics.functional.image import structural_similarity_index_measure

from viewaudit import auditor
from viewaudit.data.images import write_image
from viewaudit.metrics.frechet import frechet_distance

SIZES = {"1,000 pairs of 256²": (1000, 256, 256), "20 pairs of 4K": (20, 2160, 3840)}
COMMAND = sys.executable, "-m", "viewaudit"


def noisy_pairs(count: int, height: int, width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng, photo = np.random.default_rng(0), np.asarray(Image.fromarray(data.astronaut()).resize((width, height)))
    for index in range(count):
        reference = np.roll(photo, index, axis=1)
        yield (reference + rng.integers(-9, 10, photo.shape, np.int16)).clip(0, 255).astype(np.uint8), reference


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def with_scikit_image(predictions: list[np.ndarray], references: list[np.ndarray]) -> None:
    for pair in zip(predictions, references, strict=True):
        first, second = (own / np.float32(255) for own in pair)  # faster than the float64 that it gives uint8
        structural_similarity(
            first, second, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )


def with_torchmetrics(predictions: list[np.ndarray], references: list[np.ndarray]) -> None:
    for pair in zip(predictions, references, strict=True):
        first, second = (torch.from_numpy(own).permute(2, 0, 1)[None] / 255 for own in pair)
        structural_similarity_index_measure(first, second, data_range=1.0)


def compare_ssim(images: list[list[np.ndarray]]) -> None:
    """Each library against our protocol of the same choices."""
    for library, protocol in {with_scikit_image: "viewaudit", with_torchmetrics: "gsplat"}.items():
        (own,) = median_milliseconds(partial(auditor.score, *images, protocol, "ssim", brief=True), rounds=3)
        theirs = seconds(partial(library, *images))
        print(f"  SSIM {own / 1000:.2f} s, {library.__name__} {theirs:.1f} s: {1000 * theirs / own:.1f} times faster")


def compare_protocols(label: str, *sources: object, brief: bool = True) -> None:
    work = (partial(auditor.score, *sources, own, "psnr,ssim", brief) for own in ("viewaudit", "all"))
    one, every = median_milliseconds(*work, rounds=1)
    print(
        f"  PSNR and SSIM {label}: one protocol {one / 1000:.2f} s, all {every / 1000:.2f} s: {every / one:.2f} times"
    )


def peak_megabytes(*arguments: object) -> float:
    process, peak = (
        psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        0,
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert process.returncode == 0
    return peak / 1e6


def from_files(kind: str, images: list[list[np.ndarray]]) -> None:
    with tempfile.TemporaryDirectory() as root:
        folders, count, peaks = [Path(root, side) for side in ("pred", "gt")], len(images[0]), []
        for start, stop in (0, count // 2), (count // 2, count):
            for folder, own in zip(folders, images, strict=True):
                for index in range(start, stop):
                    write_image(folder / f"{index}.png", own[index])
            peaks.append(peak_megabytes("score", *folders, "--protocol", "all", "--metrics", "psnr,ssim"))
        compare_protocols(f"from {kind} PNG files, with floors and intervals", *folders, brief=False)
        print(f"  Peak memory of the command: {peaks[0]:.0f} MB for half of the pairs, {peaks[1]:.0f} MB for all")


def compare_frechet() -> None:
    first, second = np.random.default_rng(0).normal(size=(2, 320, 2048))
    (own,) = median_milliseconds(partial(frechet_distance, first, second))
    theirs = 1000 * seconds(lambda: scipy.linalg.sqrtm(np.cov(first.T) @ np.cov(second.T)))
    print(f"Fréchet distance of 320 × 2,048: {own:.0f} ms, with sqrtm {theirs:.0f} ms: {theirs / own:.0f} times faster")


if __name__ == "__main__":
    heading(__doc__)
    (start_up,) = median_milliseconds(partial(subprocess.run, [*COMMAND, "--help"], check=True, capture_output=True))
    print(f"viewaudit --help: {start_up:.0f} ms")
    compare_frechet()
    for name, size in SIZES.items():
        print(name)
        sides = [list(own) for own in zip(*noisy_pairs(*size), strict=True)]
        compare_ssim(sides)
        compare_protocols("of uint8 arrays", *sides)
        compare_protocols("of uint8 arrays, with floors and intervals", *sides, brief=False)
        from_files("RGB", sides)
        # Rounding, truncating and neither then give three different images.
        compare_protocols("of float predictions", [own / np.float32(255.5) for own in sides[0]], sides[1])
        soft = np.random.default_rng(0).integers(250, 256, size[1:], np.uint8)
        sides[1] = [np.dstack([own, soft]) for own in sides[1]]
        compare_protocols("of RGBA references", *sides)
        from_files("RGBA", sides)
