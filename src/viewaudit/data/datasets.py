"""The papers' datasets, and where each comes from. Each lives in `<data folder>/<name>/`."""

from dataclasses import dataclass
from pathlib import Path

NO_TERMS = "not known; ask its authors"


@dataclass(frozen=True)
class Archive:
    url: str
    gigabytes: float | None = None
    sha256: str | None = None  # only ever one that is published for this very file

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    purpose: str
    credit: str
    terms: str
    layout: str
    archives: tuple[Archive, ...] = ()  # the largest comes last
    by_hand: str = ""  # the steps, if there are no archives
    gigabytes: float | None = None  # unpacked, if a source states it
    limit_gigabytes: float = 200  # of each archive, packed or unpacked

    @property
    def how_to_get(self) -> str:
        steps = f"Run `viewaudit data fetch {self.name}`" if self.archives else self.by_hand
        return f"{steps}, so that {self.name}/ in the data folder holds {self.layout}."

    def is_in(self, data: Path) -> bool:
        """Whether its folder has a sub-folder, as every layout does. The contents are not checked."""
        folder = data / self.name
        return folder.is_dir() and any(path.is_dir() and not path.name.startswith(".") for path in folder.iterdir())


_DATASETS = (
    Dataset(
        "robustnerf",
        title="RobustNeRF",
        purpose="SpotLessSplats' scenes with toys as distractors",
        credit="Sabour et al., CVPR 2023, https://robustnerf.github.io",
        terms=NO_TERMS,
        layout="a folder for each scene, with images/ and sparse/0/",
        archives=(Archive("https://storage.googleapis.com/jax3d-public/projects/robustnerf/robustnerf.tar.gz"),),
    ),
    Dataset(
        "on-the-go",
        title="NeRF On-the-go",
        purpose="SpotLessSplats' casual captures",
        credit="Ren et al., CVPR 2024, https://rwn17.github.io/nerf-on-the-go",
        terms=NO_TERMS,
        layout="a folder for each scene, with images/, transforms.json and split.json",
        archives=(Archive("https://cvg-data.inf.ethz.ch/on-the-go.zip"),),
    ),
    Dataset(
        "spotless",
        title="SpotLessSplats' own bundle",
        purpose="RobustNeRF and On-the-go with the authors' poses and features, to reproduce against",
        credit="Sabour, Goli et al., 2024, doi:10.5683/SP3/WOFXFT",
        terms=NO_TERMS,
        layout="a folder for each scene, with images_8/, sparse/0/ and SD/",
        by_hand="Download and unzip the scenes from https://borealisdata.ca/dataset.xhtml?persistentId="
        "doi:10.5683/SP3/WOFXFT (the authors' script for this needs your own Borealis token)",
    ),
    Dataset(
        "mipnerf360",
        title="MipNeRF360",
        purpose="pruning on seven scenes without distractors",
        credit="Barron et al., CVPR 2022, https://jonbarron.info/mipnerf360",
        terms=NO_TERMS,
        layout="a folder for each scene, with images/ and sparse/0/",
        archives=(
            Archive(
                "https://storage.googleapis.com/gresearch/refraw360/360_v2.zip",
                gigabytes=12.5,
                # Not from the authors: several unrelated projects publish it for this file, of 12,535,427,936 bytes.
                sha256="77332bf4eba3b8ca0c7f70130849b1e394efdd60d8f20efa6f217081d08a8b2a",
            ),
        ),
    ),
    Dataset(
        "objaverse",
        title="Zero-1-to-3's renders of Objaverse",
        purpose="fine-tuning Zero-1-to-3",
        credit="Liu et al., ICCV 2023, https://github.com/cvlab-columbia/zero123; objects from Deitke et al.",
        terms="ODC-By 1.0 as a whole; each object keeps its own Creative Commons licence",
        layout="valid_paths.json beside a folder for each object, with 000.png, 000.npy and so on",
        archives=(
            Archive("https://github.com/cvlab-columbia/zero123/files/11133757/valid_paths.json.zip"),
            Archive("https://tri-ml-public.s3.amazonaws.com/datasets/views_release.tar.gz", gigabytes=1500),
        ),
        gigabytes=1700,
        limit_gigabytes=2500,
    ),
    Dataset(
        "gso",
        title="Google Scanned Objects",
        purpose="Zero-1-to-3's test objects; the paper does not say which it used",
        credit="Downs et al., ICRA 2022; copyright Google LLC",
        terms="CC BY 4.0",
        layout="a folder for each object, with meshes/model.obj and its textures",
        by_hand="Download and unzip objects one by one from "
        "https://app.gazebosim.org/GoogleResearch/fuel/collections/Scanned%20Objects%20by%20Google%20Research",
    ),
    Dataset(
        "rtmv",
        title="RTMV",
        purpose="Zero-1-to-3's test scenes, 20 from the Google Scanned Objects split",
        credit="Tremblay et al., 2022, https://www.cs.umd.edu/~mmeshry/projects/rtmv",
        terms=NO_TERMS,
        layout="a folder for each scene, with 00000.png and so on, transforms.json and scene.ply",
        by_hand="Download scenes from https://www.cs.umd.edu/~mmeshry/projects/rtmv and convert them yourself "
        "(they come as EXR images with a JSON file for each, which viewaudit does not read)",
    ),
)
DATASETS = {dataset.name: dataset for dataset in _DATASETS}
