"""A set of objects, written out in the layouts of Zero-1-to-3's datasets."""

import json

import numpy as np
from PIL import Image

from viewaudit.data.mesh_files import write_mesh
from viewaudit.geometry.cameras import opengl_camtoworlds, opengl_worldtocams
from viewaudit.zero123.pictures import to_pictures


def _write(objects, root, inner="", digits=3):
    """Yields each object's index, the folder of its images and its orbits."""
    for index in objects.indices:
        (folder := root / f"v1.{index}" / inner).mkdir(parents=True)
        images, orbits = objects.views(index, 64)
        for view, picture in enumerate(to_pictures(images)):
            Image.fromarray(picture).convert("RGBA").save(folder / f"{view:0{digits}}.png")
            if digits == 3:
                np.save(folder / f"{view:03}.npy", opengl_worldtocams(orbits[view]))
        yield index, folder, orbits


def write_objaverse(objects, root):
    names = [folder.name for _, folder, _ in _write(objects, root)]
    (root / "valid_paths.json").write_text(json.dumps(names))
    return root


def write_gso(objects, root):
    for index, folder, _ in _write(objects, root, "render_mvs/model"):
        write_mesh(folder.parent / "model_norm.obj", objects.mesh(index))
    return root


def write_rtmv(objects, root):
    for index, folder, orbits in _write(objects, root, digits=5):
        frames = [{"transform_matrix": matrix.tolist()} for matrix in opengl_camtoworlds(orbits)]
        (folder / "transforms.json").write_text(json.dumps({"frames": frames}))
        write_mesh(folder / "scene.ply", objects.mesh(index))
    return root
