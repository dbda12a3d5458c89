"""Starting points for a capture that has poses but no points, with pycolmap."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from viewaudit.data.captures import View
from viewaudit.data.colmap import write_capture
from viewaudit.data.colmap_logs import quiet_colmap
from viewaudit.data.colmap_models import MIN_POINTS, read_points
from viewaudit.errors import UserError
from viewaudit.geometry.cameras import viewmat_centres

NEIGHBOURS = 8  # each photo is matched with this many, so the time grows with the photos and not their square
KEYPOINTS = 4096


def _neighbour_pairs(views: list[View]) -> set[tuple[int, int]]:
    """Cameras that stand near each other and look the same way."""
    viewmats = np.stack([view.viewmat for view in views])
    centres = viewmat_centres(viewmats)
    places = np.hstack([centres / max(np.linalg.norm(centres.std(axis=0)), 1e-12), viewmats[:, 2, :3]])
    nearest = KDTree(places).query(places, k=min(NEIGHBOURS + 1, len(views)))[1].reshape(len(views), -1)
    return {(min(a, b), max(a, b)) for a, others in enumerate(nearest) for b in others if a != b}


def triangulate(views: list[View]) -> tuple[np.ndarray, np.ndarray]:
    """Points [P, 3] and their colours [P, 3], from SIFT matches between the views, whose poses stay fixed."""
    import pycolmap

    numbered = [View(f"{index:05}", view.image, view.viewmat, view.K) for index, view in enumerate(views)]
    with tempfile.TemporaryDirectory() as name, quiet_colmap():
        folder = Path(name)
        images, database, pairs = folder / "images", folder / "matches.db", folder / "pairs.txt"
        model = write_capture(folder, numbered, np.empty((0, 3)), np.empty((0, 3)))
        with pycolmap.Database.open(database) as known:
            for key in sorted(model.images):
                known.write_camera(model.cameras[key], use_camera_id=True)
                known.write_rig(model.rigs[key], use_rig_id=True)
                known.write_frame(model.frames[key], use_frame_id=True)
                known.write_image(model.images[key], use_image_id=True)
        pairs.write_text("".join(f"{a:05}.png {b:05}.png\n" for a, b in sorted(_neighbour_pairs(views))))
        pycolmap.extract_features(database, images, extraction_options={"sift": {"max_num_features": KEYPOINTS}})
        pycolmap.match_image_pairs(database, pairing_options={"match_list_path": pairs})
        pycolmap.triangulate_points(model, database, images, folder / "sparse")
        points, colours = read_points(folder / "sparse")
    if len(points) < MIN_POINTS:
        raise UserError(
            "No points could be triangulated: the photos do not agree with their poses. "
            "A transform_matrix must be camera-to-world, in OpenGL's axes, and COLMAP's poses world-to-camera."
        )
    return points, colours
