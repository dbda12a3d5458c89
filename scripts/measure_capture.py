"""The default recipe on a static capture, with and without pasted clutter: the table in docs/splatting-results.md.

Usage: python scripts/measure_capture.py CAPTURE CUT_OUTS FACTOR FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

from viewaudit.audit.splat_runs import SplatJob, run_splatting
from viewaudit.audit.spotless_plan import FULL, variants
from viewaudit.audit.spotless_tables import spread_table
from viewaudit.data.capture_files import find_capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.runs.store import RunStore

STEPS, SEEDS = 2000, 3
COLUMNS = "psnr", "ssim", "lpips", "gaussians", "seconds", "mask_precision", "mask_recall", "leakage"
# By the share of clutter: the variants run with every seed, and those run with the first alone.
ROWS = {
    0: (["3DGS", "SLS-mlp"], []),
    0.27: (
        ["3DGS", "SLS-mlp", FULL],
        [f"{FULL} by {rule}" for rule in ("opacity 30%", "opacity 75%", "image x3", "image x10", "image x30")],
    ),
    0.45: ([], ["3DGS", "default SLS-mlp with quantiles", "SLS-mlp"]),
}

if __name__ == "__main__":
    capture, cutouts, factor, folder = sys.argv[1:]
    files, store = find_capture(Path(capture), int(factor)), RunStore(Path(folder))
    recipes, runs = variants("default", STEPS), {}
    for share, (repeated, once) in ROWS.items():
        named = replace(files, name=f"{share:.0%} clutter")
        source = CaptureSource(named, Path(cutouts), share) if share else CaptureSource(named)
        for name, seeds in (dict.fromkeys(repeated, SEEDS) | dict.fromkeys(once, 1)).items():
            runs[named.name, name] = run_splatting(store, [SplatJob(source, recipes[name], n) for n in range(seeds)])
    print(spread_table(files.name, COLUMNS, runs).markdown())
