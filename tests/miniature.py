"""The papers' datasets and networks at a tiny size, in the layouts and under the names that the real ones have."""

import json
from dataclasses import replace

import numpy as np
import torch
import torchvision
from released_layouts import checkpoint_weights, save_checkpoint, save_diffusion, save_folder, tiny_networks
from rendered import write_objaverse, write_rtmv
from transformers import CLIPConfig, CLIPModel

from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.data.colmap import write_capture
from viewaudit.data.images import write_image
from viewaudit.data.mesh_files import write_mesh
from viewaudit.data.tabletop import Tabletop, tabletop_capture
from viewaudit.geometry.cameras import CameraBand

BUNDLED = "crab2 android3 statue3 yoda3 crab mountain fountain Corner patio patio-high".split()  # noqa: SIM905
MIPNERF360 = dict.fromkeys(("bicycle", "garden", "stump"), 4) | dict.fromkeys(
    ("bonsai", "counter", "kitchen", "room"), 2
)


def _colmap_scene(folder, factor, views, capture):
    write_capture(folder, [replace(view, truth=None) for view in views], capture.points, capture.point_colours)
    (folder / "images").rename(folder / f"images_{factor}")


def write_scenes(data):
    """The cluttered ones are as in the authors' bundle, but `spot` is On-the-go's own: no points, no features."""
    rng, small = np.random.default_rng(0), {"views": 3, "test_views": 1, "width": 32, "points": 60}
    for seed, name in enumerate(BUNDLED):
        table, folder = tabletop_capture(Tabletop(seed, **small)), data / "spotless" / "datasets" / name
        _colmap_scene(folder, 8, table.train + table.test + table.clean * (seed < 4), table)
        (folder / "SD").mkdir()
        for view in table.train:
            np.save(folder / "SD" / f"{view.name}.npy", rng.normal(size=(8, 20, 20)).astype(np.float32))
    for seed, (name, factor) in enumerate(MIPNERF360.items()):
        table = tabletop_capture(Tabletop(20 + seed, **small))
        views = [replace(view, name=f"DSC{index:04}") for index, view in enumerate(table.test + table.clean)]
        _colmap_scene(data / "mipnerf360" / name, factor, views, table)

    table, folder = tabletop_capture(Tabletop(0, 0.02, 12, 1, 256, 60)), data / "on-the-go" / "spot"
    frames, K = [], table.test[0].K
    for index, view in enumerate(table.test + table.train):
        write_image(folder / "images" / f"IMG_{index:04}.png", view.image)
        camtoworld = np.linalg.inv(view.viewmat) @ np.diag([1, -1, -1, 1])
        frames.append({"file_path": f"./images/IMG_{index:04}.JPG", "transform_matrix": camtoworld.tolist()})
    lens = {"w": 256, "h": 192, "fl_x": K[0, 0], "fl_y": K[1, 1], "cx": 128, "cy": 96}
    (folder / "transforms.json").write_text(json.dumps(lens | {"frames": frames}))
    (folder / "split.json").write_text(json.dumps({"clutter": list(range(1, 13)), "extra": [0]}))


def write_objects(data):
    made = ObjectSet((0, 1), 2, CameraBand())
    for index in made.indices:
        write_mesh(data / "gso" / f"Object_{index}" / "meshes" / "model.obj", made.mesh(index))
    write_rtmv(made, data / "rtmv")
    write_objaverse(made.only(2, 3, 4), data / "objaverse")


def write_networks(folder):
    """For VIEWAUDIT_NETWORKS."""
    (released := folder / "cvlab" / "zero123-weights").mkdir(parents=True)
    save_checkpoint(checkpoint_weights(tiny_networks()), released / "105000.ckpt")
    for name, side in {"kxic/zero123-105000": 8, "lambdalabs/sd-image-variations-diffusers": 16}.items():
        networks = tiny_networks(posed=side == 8, widths=(32, 32, 32))
        networks["unet"].register_to_config(sample_size=side)
        save_folder(networks, folder / name, safetensors=False)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    clip = CLIPModel(CLIPConfig(text_config=sizes, vision_config=sizes | {"image_size": 64}, projection_dim=8))
    clip.save_pretrained(folder / "openai" / "clip-vit-base-patch32")
    save_diffusion(folder / "sd2-community" / "stable-diffusion-2-1")
    inception = torchvision.models.Inception3(1008, aux_logits=False, init_weights=False)
    for module in inception.modules():  # or its activations would die out, and every FID be zero
        module.momentum = 1
    inception(torch.randn(4, 3, 96, 96))
    (folder / "fid" / "inception").mkdir(parents=True)
    torch.save(inception.state_dict(), folder / "fid" / "inception" / "pt_inception-2015-12-05-6726825d.pth")
