"""Fine-tuning's fast paths on a GPU, against its plain ones."""

from dataclasses import replace
from functools import partial

import finetuning_jobs as jobs
import numpy as np
import pytest
import torch
from finetuning_jobs import LATENT, LATENT_BASE, SMALL, random_model
from interruptions import DiesAfter

from viewaudit.data.views import training_views
from viewaudit.processes import launch
from viewaudit.resume import ResumeFile
from viewaudit.zero123 import accumulation, load_model
from viewaudit.zero123.checkpoints import save_model
from viewaudit.zero123.config import PAPER_MODEL
from viewaudit.zero123.latent_cache import CachedViews, encode_views, record_type
from viewaudit.zero123.training import PAPER_TRAINING, TrainingConfig, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RECIPE = replace(PAPER_TRAINING, steps=8, batch_size=10, warm_up_steps=1, rate=1e-3)


@pytest.fixture(scope="module")
def views():
    return training_views(4, 3, LATENT.image_size, LATENT.cameras)


@pytest.mark.parametrize("compiled", [False, True])
def test_accumulating_on_cached_latents_follows_the_cpus_one_batch_of_images(compiled, views, tmp_path, monkeypatch):
    _, expected = train(random_model(LATENT), jobs.CountedViews(views), RECIPE)
    model = random_model(LATENT).cuda()
    np.save(tmp_path / "latents.npy", encode_views(model, views))
    monkeypatch.setenv(accumulation.MICRO_BATCH_VARIABLE, "4")
    _, found = train(model, CachedViews(tmp_path / "latents.npy", 4, LATENT), replace(RECIPE, compile=compiled))
    torch.testing.assert_close(found, expected, rtol=0.03, atol=0)


def test_the_graphed_step_accumulates_and_resumes_as_the_cpu_trains(views, tmp_path, monkeypatch):
    data, config = jobs.CountedViews(views), TrainingConfig(16, 10, rate=1e-2)
    _, expected = train(random_model(SMALL), data, config)
    monkeypatch.setenv(accumulation.MICRO_BATCH_VARIABLE, "4")
    with pytest.raises(KeyboardInterrupt):
        train(random_model(SMALL).cuda(), data, config, DiesAfter(tmp_path / "state", 7))
    _, found = train(random_model(SMALL).cuda(), data, config, ResumeFile(tmp_path / "state"))
    torch.testing.assert_close(found, expected, rtol=0.05, atol=0)


def test_a_process_on_each_gpu_follows_the_cpu(tmp_path):
    ((first, *others),) = launch(partial(jobs.split_trainings, [(7, 2)]), torch.cuda.device_count(), tmp_path)
    losses, gradient, *_ = jobs.split_training(7, 7)
    torch.testing.assert_close(first[0], losses, rtol=0.02, atol=0)
    assert (first[1] - gradient).norm() < 0.05 * gradient.norm()
    assert all(torch.equal(first[2], other[2]) for other in others)


def test_the_stores_experiments_encode_as_the_cpu_does_and_then_train(views, tmp_path):
    from viewaudit.audit.experiments.finetuning import MODEL, Finetuning, finetune
    from viewaudit.audit.experiments.latents import LATENTS, Encoding, latents

    save_model(random_model(LATENT_BASE), base := tmp_path / "base.safetensors", {})
    (encoded := tmp_path / "encoded").mkdir()
    latents(Encoding(base, 4, 3), encoded)
    expected = encode_views(load_model(base, "cpu"), views)["code"]
    np.testing.assert_allclose(np.load(encoded / LATENTS)["code"], expected, rtol=0.02, atol=0.02)
    losses = finetune(Finetuning(base, 4, replace(RECIPE, steps=60), 3, latents=encoded / LATENTS), tmp_path)["losses"]
    assert np.mean(losses[-10:]) < np.mean(losses[:10])
    assert load_model(tmp_path / MODEL).config.posed


def test_the_papers_batch_fits_with_the_micro_batch_that_is_chosen(tmp_path):
    if torch.cuda.mem_get_info()[1] < 23e9:
        pytest.skip("needs 24 GB")
    np.save(tmp_path / "latents.npy", np.ones((2, 2), record_type(PAPER_MODEL)))
    data = CachedViews(tmp_path / "latents.npy", 2, PAPER_MODEL)
    _, losses = train(random_model(PAPER_MODEL).cuda(), data, replace(PAPER_TRAINING, steps=2))
    assert losses.isfinite().all()
