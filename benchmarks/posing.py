"""`viewaudit data pose` against pycolmap's default pipeline, which matches every pair of photos.

python benchmarks/posing.py [PHOTOS [COUNT]] takes the first COUNT photos of a folder, or else traces a scene.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import pycolmap
from timing import heading

from viewaudit.data.colmap_logs import quiet_colmap
from viewaudit.data.images import find_images, write_image
from viewaudit.data.posing import pose_photos
from viewaudit.data.tabletop import Tabletop, tabletop_capture


def ours(photos: Path, work: Path) -> int:
    return len(pose_photos(photos, work / "capture", 1600, 0, lambda message: None).posed)


def default(photos: Path, work: Path) -> int:
    with quiet_colmap():
        pycolmap.extract_features(work / "default.db", photos)
        pycolmap.match_exhaustive(work / "default.db")
        models = pycolmap.incremental_mapping(work / "default.db", photos, work / "models")
    return max((model.num_reg_images() for model in models.values()), default=0)


def main(folder: str | None = None, count: str = "96") -> None:
    heading("Posing photos")
    with tempfile.TemporaryDirectory() as name:
        work, photos, seconds = Path(name), Path(name) / "photos", []
        photos.mkdir()
        if folder:
            for index, path in enumerate(list(find_images(Path(folder)).values())[: int(count)]):
                shutil.copyfile(path, photos / f"{index:05}{path.suffix}")
        else:
            for view in tabletop_capture(Tabletop(views=int(count), test_views=1, width=512)).clean:
                write_image(photos / f"{view.name}.png", view.image)
        for contender in (ours, default):
            started, cpu = time.perf_counter(), time.process_time()
            posed = contender(photos, work)
            seconds.append((time.perf_counter() - started, time.process_time() - cpu))
            print(f"{contender.__name__}: {posed} posed in {seconds[-1][0]:.1f} s ({seconds[-1][1]:.1f} s of CPU)")
    print(f"{seconds[1][0] / seconds[0][0]:.1f}× as fast, and {seconds[1][1] / seconds[0][1]:.1f}× by CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
