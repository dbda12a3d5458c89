"""The papers' claims: what is said, where, with which figures, and what a test of it needs."""

from typing import NamedTuple

from viewaudit.audit.published import published_table


class Figures(NamedTuple):
    """Printed cells: a metric's means in one table, for these methods or for all."""

    table: str
    metric: str = "psnr"
    methods: tuple[str, ...] = ()
    version: str = "arXiv"


class Entry(NamedTuple):
    claim: str
    statement: str
    where: str
    experiment: str
    needs: str  # for what has not been run
    figures: tuple[Figures, ...] = ()
    unpublished: str = ""  # why it cannot be checked at all

    @property
    def paper(self) -> str:
        return "Zero-1-to-3" if self.claim.startswith("Z") else "SpotLessSplats"

    def published(self) -> str:
        sentences = []
        for table, metric, methods, version in self.figures:
            cells = published_table(self.paper, table, version)
            cells = cells[cells.metric.str.fullmatch(metric) & (cells.method.isin(methods) if methods else True)]
            cells = cells[cells.scene == "mean"] if "mean" in set(cells.scene) else cells
            names = cells.method + (" on " + cells.scene if cells.scene.nunique() > 1 else "")
            values = ", ".join(f"{name} {' to '.join(own)}" for name, own in cells.printed.groupby(names, sort=False))
            place = f"{table}{' of ICCV' * (version == 'ICCV')}{', second-hand' * bool(cells.second_hand.any())}"
            sentences.append(f"{cells.metric.iloc[0].removesuffix('_min').replace('_', ' ')} ({place}): {values}.")
        return " ".join(sentences) or "none"


def _views(*studies: str) -> str:
    return f"zero123.studies to include {' and '.join(studies)}"


def _splats(*studies: str) -> str:
    return f"splatting.studies to include {', '.join(studies)}"


_SIZES = tuple(f"Zero-1-to-3 ({size} objects)" for size in ("800", "8K", "80K", "800K"))
_SCRATCH = "Zero-1-to-3 (800K objects; from scratch)"
_BUILT_IN = ", on built-in scenes"

ENTRIES = (
    Entry(
        "Z1",
        "The model follows the relative camera",
        "the method",
        "Flipped and unmoved cameras as controls; finding each view among the object's true views",
        "a run of this release",
    ),
    Entry(
        "Z2",
        "It beats DietNeRF, Image Variations and SJC-I on single objects",
        "Table 1",
        "All four methods, an all-white image and a copy of the input",
        "a run of this release",
        (Figures("Table 1"),),
    ),
    Entry(
        "Z3",
        "It still leads on cluttered scenes, by less",
        "Table 2",
        "The same methods on scenes of many objects",
        _views("scenes"),
        (Figures("Table 2"),),
    ),
    Entry(
        "Z4",
        "Quality grows with the number of training objects",
        "Table 3 of ICCV",
        "Four sizes of training set, at equal compute",
        _views("training"),
        (Figures("Table 3", methods=_SIZES, version="ICCV"),),
    ),
    Entry(
        "Z5",
        "Pre-training beats training from scratch",
        "Table 3 of ICCV",
        "From scratch with equal fine-tuning compute, and with equal total compute",
        _views("training"),
        (Figures("Table 3", methods=(_SIZES[-1], _SCRATCH), version="ICCV"),),
    ),
    Entry(
        "Z6",
        "Its 3D shapes beat the baselines'",
        "Tables 3 and 4 of arXiv v1",
        "SJC-I, the input view alone and a sphere; Point-E and MCC from their files",
        "Point-E's and MCC's output files, for objects and scenes whose true meshes are scored",
        (Figures("Table 3", "iou"), Figures("Table 4", "iou")),
    ),
    Entry(
        "Z7",
        "Depth smoothness and near-view consistency help, at either published weight",
        "the method",
        "Each taken away, and both at ten times the weight",
        f"true meshes, and {_views('regularisers')}",
    ),
    Entry(
        "Z8",
        "Chamfer distance and IoU measure the generator, not the post-processing",
        "implied by Tables 3 and 4 of arXiv v1",
        "A sweep of threshold, smoothing and erosion, with the rule chosen on other objects",
        f"true meshes, and {_views('thresholds')}",
    ),
    Entry(
        "Z9",
        "FID is 0.027",
        "Table 1",
        "Each guess at the calculation, applied to our whole row of methods. We claim no cause",
        "",
        (Figures("Table 1", "fid"),),
        unpublished="how the FID was computed, nor a list of the test objects",
    ),
    Entry(
        "Z10",
        "Seeds give different, plausible hidden sides",
        "pictures only",
        "Disagreement between seeds against error, on seen and unseen surface",
        f"meshes to draw from, and {_views('hidden')}",
    ),
    Entry(
        "Z11",
        "Both conditioning branches, the sine-cosine pose and guidance matter; the unconditional token does not",
        "the method, never ablated",
        "Each branch taken away; raw angles; the two unconditional tokens; guidance",
        _views("training", "sampling"),
    ),
    Entry(
        "Z12",
        "Independent views agree with each other",
        "implied, never measured",
        "Drift round a loop of views",
        f"meshes to draw from, and {_views('loop')}",
    ),
    Entry(
        "Z13",
        "Seed disagreement picks a better next photo than chance",
        "an extension, not the paper's",
        "Shapes from two photos, the second chosen each way",
        f"meshes to draw from, and {_views('next-photo')}",
    ),
    Entry(
        "S1",
        "Distractors damage 3DGS, the more so the denser they are",
        "Table 1 and Fig. 8",
        "Clean photos, and three levels of occlusion",
        _splats("clean", "occlusion") + _BUILT_IN,
        (Figures("Table 1", methods=("3DGS", "3DGS clean")),),
    ),
    Entry(
        "S2",
        "A residual mask recovers much of the loss",
        "Fig. 8",
        "RobustFilter against 3DGS",
        _splats("masks"),
        (Figures("Fig. 8", methods=("3DGS", "RobustFilter")),),
    ),
    Entry(
        "S3",
        "Features add to that, most for distractors of the background's colour",
        "Fig. 8",
        "PSNR and mask IoU against RobustFilter; a scene with camouflaged distractors",
        _splats("masks", "camouflage") + _BUILT_IN,
        (Figures("Fig. 8", methods=("RobustFilter", "SLS-agg", "SLS-mlp")),),
    ),
    Entry(
        "S4",
        "SLS-mlp is more accurate than SLS-agg",
        "Fig. 8",
        "Their paired difference",
        _splats("masks"),
        (Figures("Fig. 8", methods=("SLS-agg", "SLS-mlp")),),
    ),
    Entry(
        "S5",
        "SLS comes near a model trained on clean photos",
        "Table 1",
        "Against training on clean photos, with and without UBP",
        f"captures with clean photos, and {_splats('clean')}",
        (Figures("Table 1"),),
    ),
    Entry(
        "S6",
        "UBP leaves 4 to 6 times fewer Gaussians (2 to 4.5 on clean scenes), and is faster",
        "Sec. 5.2 and Fig. 7",
        "Gaussians and training time, with and without UBP",
        f"captures with clean photos, and {_splats('masks', 'clean')}",
        (Figures("Sec. 5.2", "compression_factor_m.."),),
    ),
    Entry(
        "S7",
        "Without UBP, PSNR is higher though distractors leak",
        "Fig. 10",
        "PSNR beside the leakage of distractors",
        f"captures with true masks and clean photos, and {_splats('masks')}",
        (Figures("Fig. 10", methods=("SLS-mlp", "SLS-mlp+UBP")),),
    ),
    Entry(
        "S8",
        "Opacity reset, no appearance model, no warm-up and no sampling each cost quality",
        "Fig. 10",
        "All six configurations, and a scene whose exposure drifts",
        _splats("ablations", "drift") + _BUILT_IN,
        (Figures("Fig. 10"),),
    ),
    Entry(
        "S9",
        "An MLP beats a CNN; λ hardly matters; clusters saturate near 100",
        "Fig. 9",
        "A sweep of each",
        _splats("design"),
    ),
    Entry(
        "S10",
        "The histogram and the SH reset matter; a free per-image model would absorb distractors",
        "the method, never ablated",
        "Each taken away or swapped",
        _splats("unablated"),
    ),
    Entry(
        "S11",
        "It fails beside a thing of the same class, on thin or faint things, and where strong pruning meets few photos",
        "the limitations",
        "A scene for each limit, and one with shadows and transparent distractors",
        _splats("twins", "thin", "rare", "faint") + _BUILT_IN,
    ),
    Entry(
        "S12",
        "The released code is the paper's method",
        "the authors' README",
        "Both recipes, side by side",
        _splats("recipes"),
        (Figures("Fig. 8"), Figures("README Fig. 8 rerun", version="official code README")),
    ),
    Entry(
        "S13",
        "It beats MipNeRF360, RobustNeRF, NeRF On-the-go and NeRF-HuGS",
        "Figs. 5 and 6",
        "Their renders, scored from files under one protocol",
        "those methods' renders of your captures' test views, under the profile's rivals keys",
        (Figures("Fig. 5", methods=("SLS-mlp+UBP",)), Figures("Fig. 6", methods=("SLS-mlp+UBP",))),
    ),
)
