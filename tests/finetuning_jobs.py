"""What the tests of fine-tuning run in processes of their own."""

import os
import time
from dataclasses import replace
from unittest import mock

import torch

from viewaudit.audit.experiments import finetuning
from viewaudit.data.views import training_views
from viewaudit.resume import ResumeFile
from viewaudit.zero123.accumulation import MICRO_BATCH_VARIABLE
from viewaudit.zero123.config import ModelConfig, clip_vision, latent_model, stable_diffusion_unet, stable_diffusion_vae
from viewaudit.zero123.model import ViewModel
from viewaudit.zero123.training import TrainingConfig, train

SMALL = ModelConfig(
    image_size=16, widths=(16, 32), transformer_depth=1, encoder_widths=(16, 16), token_size=16, bfloat16=False
)
_NETWORKS = stable_diffusion_unet((32, 64), 1), stable_diffusion_vae((32, 32), 1), clip_vision(64, 1, 14, 28, 16)
LATENT_BASE = latent_model(*_NETWORKS, posed=False, side=16)
LATENT = LATENT_BASE.with_camera_control()


def random_model(config):
    torch.manual_seed(0)
    model = ViewModel(config)
    torch.nn.init.normal_(model.unet.conv_out.weight, std=0.02)
    return model


class CountedViews:
    """Views that are read as files are."""

    def __init__(self, views):
        self.views, self.counts, self.sizes = views, views.counts, []

    def read(self, objects, views):
        self.sizes.append(len(objects))
        return self.views.images[objects, views], self.views.orbits[objects, views]


def split_training(batch_size, micro_batch, accelerator=None):
    """Three steps' losses, the last gradient, the average's change, and the sizes of the last read and of each pass."""
    model = random_model(SMALL).to(accelerator.device if accelerator else "cpu")
    data, passes = CountedViews(training_views(5, 3, 16, SMALL.cameras)), []
    model.unet.register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))
    start = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    config = replace(TrainingConfig(3, batch_size), matrix_rate=None, gradient_limit=None, full_batch=1)
    with mock.patch.dict(os.environ, {MICRO_BATCH_VARIABLE: str(micro_batch)}):
        average, losses = train(model, data, config, accelerator=accelerator)
    gradient = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    change = torch.cat([weight.detach().flatten() for weight in average.parameters()]) - start
    return losses, gradient.cpu(), change.cpu(), data.sizes[-1], passes[: len(passes) // 3]


def split_trainings(splits, accelerator):
    """For each split, what each process found."""
    from accelerate.utils import gather_object

    return [gather_object([split_training(*split, accelerator)]) for split in splits]


class Stalls(ResumeFile):
    """Saves at each step, and after the second says so and waits to be killed."""

    def save_if_due(self, state):
        self.due = 0
        super().save_if_due(state)
        if state()["done"] == 2:
            self.path.with_name(".stalled").touch()
            time.sleep(600)


def stalling_finetune(config, folder, accelerator):
    finetuning.ResumeFile = Stalls
    finetuning._finetune(config, folder, accelerator)


def second_process_fails(failure, accelerator):
    accelerator.wait_for_everyone()
    if accelerator.process_index == 1:
        failure()
    time.sleep(600)
