"""Models as single safetensors files: float16 weights, with the configuration and training notes in the header."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from viewaudit.devices import default_device
from viewaudit.errors import UserError
from viewaudit.files import atomic_write
from viewaudit.geometry.cameras import CameraBand
from viewaudit.zero123.model import ModelConfig, ViewModel

FORMAT_VERSION = 1
WEIGHTS = Path(__file__).parent / "weights"
SHIPPED = {"small": WEIGHTS / "small.safetensors", "small-base": WEIGHTS / "small-base.safetensors"}


def model_file(name: str | Path) -> Path:
    path = SHIPPED.get(str(name), Path(name))
    if not path.is_file():
        raise UserError(
            f"No model {str(name)!r}. Give {' or '.join(map(repr, SHIPPED))}, or a .safetensors file that viewaudit "
            "trained. The paper's released checkpoints cannot be loaded yet."
        )
    return path


def model_header(name: str | Path) -> dict[str, Any]:
    """The model's `config`, and `notes` on how it was trained."""
    path = model_file(name)
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})["viewaudit"])
    except (SafetensorError, KeyError) as error:
        raise UserError(f"{path} is damaged, or is not a model that viewaudit saved.") from error
    if header["format"] > FORMAT_VERSION:
        raise UserError(f"{path} was saved by a newer viewaudit. Upgrade to load it.")
    return header


def model_config(name: str | Path) -> ModelConfig:
    def frozen(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

    fields = frozen(model_header(name)["config"])
    cameras = CameraBand(**frozen(fields.pop("cameras")))
    return ModelConfig(**fields, cameras=cameras)


def load_model(name: str | Path = "small", device: torch.device | str | None = None) -> ViewModel:
    """A shipped model by name, or a file that `save_model` wrote."""
    with torch.random.fork_rng([]):  # building a network draws weights, which must not shift the caller's seed
        model = ViewModel(model_config(name))
    model.load_state_dict(load_file(model_file(name)))
    return model.to(device or default_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def save_model(model: ViewModel, path: Path, notes: dict[str, Any]) -> None:
    header = {"format": FORMAT_VERSION, "config": asdict(model.config), "notes": notes}
    weights = {key: value.half().contiguous().cpu() for key, value in model.state_dict().items()}
    with atomic_write(path) as draft:
        draft.write_bytes(save(weights, {"viewaudit": json.dumps(header)}))
