"""`python tests/kills.py KILLS FOLDER JOB...` kills each job at that many seeded moments, and checks what is left.

This process does each job once unbroken. Its forks are then warm, so the kills land in the work and not in imports.
"""

import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1", "NUMBA_THREADING_LAYER": "workqueue"}  # can fork
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "TQDM_DISABLE": "1", "PYTHONPATH": os.pathsep.join(sys.path)}

import nbformat
import psutil
from numba.np.ufunc import parallel
from test_notebooks import write_notebook
from tqdm import tqdm

from viewaudit.audit.experiments.finetuning import Finetuning, finetune
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.experiments.reconstruction import PlainReconstruction, Reconstruction, plain_field, sjc_field
from viewaudit.audit.experiments.scenes import CAPTURE, tabletop
from viewaudit.audit.experiments.splats import Features, Splatting, splat
from viewaudit.cli import app
from viewaudit.data.capture_files import find_capture
from viewaudit.data.clutter import CaptureSource
from viewaudit.data.tabletop import Tabletop
from viewaudit.files import RESUME
from viewaudit.geometry.cameras import CameraBand
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.resume import ResumeFile
from viewaudit.runs.store import RunStore
from viewaudit.spotless.recipes import named_recipe
from viewaudit.zero123.checkpoints import model_file
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.fitting import SjcConfig
from viewaudit.zero123.training import TrainingConfig

OBJECT = ObjectSet((0,), 1, CameraBand())
CELLS = [
    "from counting import *\nfrom viewaudit.audit.workbook import open_workbook\nfrom viewaudit.runs import machine\n"
    "machine.hardware = dict  # which spares importing torch\nstore = open_workbook(profile, out).store",
    *(f"print(store.run(count, Counting({start}, 20, 0.04)).values)" for start in range(4)),
]


def in_store(experiment, *configs):
    return lambda out: RunStore(out / "results").run_all(experiment, configs)


def splatting(inputs):
    from synthetic import revealing_features

    tabletop(Tabletop(views=4, test_views=1, width=48, points=200), inputs)
    source = CaptureSource(find_capture(inputs / CAPTURE, None))
    revealing_features(source.read(), inputs / "features")
    features, recipe = Features("test", inputs / "features"), named_recipe("paper", "sls-mlp", 40, ubp=True)
    return in_store(splat, Splatting(source, recipe, features, trunk_file("vgg")))


def finetuning(_):
    model = ModelConfig(image_size=16, token_size=16, encoder_widths=(32,), widths=(32, 32), transformer_depth=1)
    return in_store(finetune, Finetuning(model, 2, TrainingConfig(8, 2), views=2))


def sjc(_):
    return in_store(sjc_field, Reconstruction(model_file("small"), OBJECT, SjcConfig(steps=6, resolution=8)))


def sweep(_):
    recipes = (SjcConfig(steps=5, resolution=8, seed=seed) for seed in range(5))
    return in_store(plain_field, *(PlainReconstruction(OBJECT, 16, recipe) for recipe in recipes))


def notebook(inputs):
    path = write_notebook(inputs / "counts.ipynb", *CELLS)
    return lambda out: app(["run", str(path), "--out", str(out)], standalone_mode=False)


def save_and_count(resume, state, save=ResumeFile.save_if_due):
    """At every step, so that many kills land in a save."""
    with (resume.path.parents[2] / "steps").open("a") as steps:
        steps.write(".")
    resume.due = 0
    save(resume, state)


def results(out):
    """Everything that would be served from the folder, but for times."""
    store, found = RunStore(out / "results"), {}
    for path in out.glob("results/[!.]*/run.json"):
        run = store.read(path.parent.name)
        assert run.is_whole(), run.name
        found[run.name] = run.record["artefacts"], run.values | {"training_seconds": 0}
    for path in out.glob("results/notebooks/*/*.ipynb"):
        found[path.name] = ["".join(own.text for own in cell.outputs) for cell in nbformat.read(path, 4).cells]
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def killed(work, seconds):
    """False if it finished first. Whatever it had started must end by itself."""
    if not (child := os.fork()):
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    deadline, process = time.monotonic() + seconds, psutil.Process(child)
    while time.monotonic() < deadline and is_alive(process):
        time.sleep(0.002)
    os.kill(child, signal.SIGSTOP)
    orphans = process.children(recursive=True)
    os.kill(child, signal.SIGKILL)
    status, deadline = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), time.monotonic() + 60
    while (left := list(filter(is_alive, orphans))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for orphan in left:
        orphan.kill()
    assert not left, "a kernel outlived the command"
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def steps_taken(out):
    return (out / "steps").stat().st_size if (out / "steps").exists() else 0


def torment(job, kills, folder):
    folder.mkdir(parents=True)
    work, rng, tally = job(folder), random.Random(0), Counter()
    work(folder / "unbroken")
    expected, started = results(folder / "unbroken"), time.monotonic()
    assert expected
    assert not killed(partial(work, folder / "timed"), 600)
    seconds = time.monotonic() - started
    while tally["kills"] < kills or not tally["resumed runs"]:
        assert tally["kills"] < kills + 30, "nothing ever resumes"
        out, kept, own_kills = folder / str(tally["comparisons"]), {}, 0
        # Its first kill may come at any moment, and up to two more while it resumes.
        while killed(partial(work, out), rng.uniform(0, seconds / (1 + bool(own_kills))) if own_kills < 3 else 600):
            own_kills += 1
            assert results(out).items() <= expected.items(), "a partial result is served"
            records = {path: path.read_bytes() for path in out.glob("results/[!.]*/run.json")}
            assert kept.items() <= records.items(), "a finished run was lost or computed again"
            kept, states = records, list(out.glob(f"results/.*/{RESUME}"))
            tally.update({"kills": 1, "with a state": bool(states), "with finished runs": bool(kept)})
            tally["in a write"] += any(out.glob("results/.*/**/.[0-9]*-*"))
        assert results(out) == expected
        assert all(path.read_bytes() == record for path, record in kept.items())
        assert steps_taken(out) <= steps_taken(folder / "unbroken") + own_kills, "it started again"
        assert not list(out.glob("results/[!.]*/**/.[0-9]*-*")), "a draft was kept"
        resumed = sum(json.loads(path.read_bytes())["resumed"] for path in out.glob("results/[!.]*/run.json"))
        tally.update({"comparisons": 1, "resumed runs": resumed})
    return tally


if __name__ == "__main__":
    ResumeFile.save_if_due = save_and_count
    # Forks would share these two locks, and a killed one could take them with it.
    tqdm.set_lock(threading.RLock())
    parallel._backend_init_process_lock = threading.RLock()
    for name in sys.argv[3:]:
        print(json.dumps({name: torment(globals()[name], int(sys.argv[1]), Path(sys.argv[2], name))}), flush=True)
