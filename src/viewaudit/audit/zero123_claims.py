"""Claims Z1 to Z13, each as comparisons whose rule was fixed before they were run. Z9 is about a metric, not a run.

A comparison's scene is the role of the run that it reads.
"""

from itertools import pairwise

from viewaudit.audit import method_names as names
from viewaudit.audit import zero123_plan as plan
from viewaudit.audit.claims import SAME, Comparison, Quantity, beats, between
from viewaudit.audit.method_names import COPY, DIET, OURS, SJC_I, UNSEEN, VARIATIONS, WHITE

SAME_IOU, SAME_CHAMFER, SAME_THIN = (-0.02, 0.02), (-0.005, 0.005), (-0.05, 0.05)
LIKE_A_SAMPLE = 0.8, 1.25  # the truth's distance from a sample, over another sample's

_BASELINES = DIET, VARIATIONS, SJC_I
_SHAPE_RIVALS = SJC_I, names.INPUT_ONLY, names.SPHERE, names.POINT_E, names.MCC
_SHAPE = "iou", "chamfer"

COMPARISONS = (
    *(beats("Z1", "The model follows the camera", OURS, other, "views") for other in (names.FLIPPED, names.STILL)),
    beats("Z1", "Its views pick out their own camera, above chance", OURS, COPY, "views", "retrieved"),
    *(
        beats("Z2", "Its views beat the baselines'", OURS, other, "baselines", metric)
        for metric in ("psnr", "ssim", "lpips")
        for other in _BASELINES
    ),
    *(
        beats("Z2", "They beat the trivial controls", OURS, other, "views", metric)
        for metric in ("psnr", "lpips")
        for other in (COPY, WHITE)
    ),
    *(
        beats("Z3", "It still leads on cluttered scenes", OURS, other, "scene-views", metric)
        for metric in ("psnr", "lpips")
        for other in (*_BASELINES, COPY)
    ),
    *(
        Comparison(
            "Z3",
            "It leads by less there",
            Quantity(OURS, "baselines", less=other),
            Quantity(OURS, "scene-views", less=other),
            paired=False,
        )
        for other in _BASELINES
    ),
    *(
        beats("Z4", "Quality grows with the number of objects", more, fewer, "training")
        for fewer, more in pairwise(plan.DATA_SIZES)
    ),
    *(
        beats("Z5", "Pre-training beats training from scratch", plan.ALL_OBJECTS, other, "training")
        for other in (plan.SCRATCH, plan.LONGER_SCRATCH)
    ),
    *(
        beats("Z6", "Its shapes beat the baselines'", OURS, other, role, metric)
        for role in ("shapes", "scene-shapes")
        for metric in _SHAPE
        for other in _SHAPE_RIVALS
    ),
    *(
        beats("Z7", statement, plan.BOTH, other, "regularisers", metric)
        for statement, other in {
            "Depth smoothness helps": plan.NO_SMOOTHNESS,
            "Near-view consistency helps": plan.NO_NEAR_VIEW,
            "Together they help": plan.NEITHER,
        }.items()
        for metric in _SHAPE
    ),
    between("Z7", "Weights of 1e4 and 1e5 do the same", plan.BOTH, plan.TENFOLD, "regularisers", "iou", SAME_IOU),
    *(
        between("Z8", "The export hardly matters", plan.OTHERS_EXPORT, plan.PAPER_EXPORT, "thresholds", metric, bounds)
        for metric, bounds in {"iou": SAME_IOU, "chamfer": SAME_CHAMFER}.items()
    ),
    Comparison(
        "Z8",
        "The generator matters more than the export",
        Quantity(OURS, "shapes", "iou", less=SJC_I),
        Quantity(plan.ORACLE, "thresholds", "iou", less=plan.PAPER_EXPORT),
    ),
    between("Z8", "Erosion keeps thin parts", plan.PAPER_EXPORT, plan.NOT_ERODED, "thresholds", "thin", SAME_THIN),
    between("Z10", "Seeds differ most where the input is blind", UNSEEN, names.SEEN, "hidden", "disagreement"),
    Comparison("Z10", "They differ where they are wrong", Quantity(names.SURFACE, "hidden", "correlation")),
    Comparison(
        "Z10",
        "They are plausible: the truth is like one more sample",
        Quantity(UNSEEN, "hidden", "error"),
        Quantity(UNSEEN, "hidden", "disagreement"),
        LIKE_A_SAMPLE,
        ratio=True,
    ),
    *(
        beats("Z11", "Each part of the conditioning matters", plan.ALL_OBJECTS, other, "training")
        for other in plan.CONDITIONING
    ),
    *(
        beats("Z11", "Guidance helps", plan.guided(weight, zero_token=False), plan.NO_GUIDANCE, "sampling", metric)
        for weight in plan.GUIDANCES
        for metric in ("psnr", "lpips")
    ),
    *(
        between(
            "Z11",
            "The two unconditional tokens do the same",
            *(plan.guided(weight, zero_token=False), plan.guided(weight, zero_token=True)),
            "sampling",
            bounds=SAME,
        )
        for weight in plan.GUIDANCES
    ),
    between("Z12", "Hops to the far side lose nothing", names.CHAINED, names.DIRECT, "loop", "psnr_180", SAME),
    between(
        "Z12", "A full loop drifts no more than resampling", names.CHAINED, names.RESAMPLED, "loop", "psnr_360", SAME
    ),
    *(
        beats("Z13", "Disagreement picks a better next photo", plan.CHOSEN_PHOTO, plan.RANDOM_PHOTO, "next-photo", own)
        for own in _SHAPE
    ),
    beats("Z13", "A second photo helps at all", plan.RANDOM_PHOTO, plan.ONE_PHOTO, "next-photo", "iou"),
)
