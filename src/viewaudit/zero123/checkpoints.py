"""Finding, loading and saving models. Ours are safetensors files: float16, with their configuration in the header."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from viewaudit.devices import default_device
from viewaudit.errors import UserError
from viewaudit.files import atomic_write
from viewaudit.geometry.cameras import CameraBand
from viewaudit.networks import hub_file
from viewaudit.weight_files import load_strictly, read_weights
from viewaudit.zero123 import diffusers_layout, lightning_layout
from viewaudit.zero123.config import ModelConfig
from viewaudit.zero123.model import ViewModel

FORMAT_VERSION = 2  # 1 had fewer keys in its configuration, and their defaults describe it
WEIGHTS = Path(__file__).parent / "weights"
SHIPPED = {"small": WEIGHTS / "small.safetensors", "small-base": WEIGHTS / "small-base.safetensors"}
_HUB_NAME = re.compile(r"(\w[\w-]*/[\w.-]+)(?<!\.ckpt)(?<!\.safetensors)(?:/([\w.-]+\.ckpt))?")


def model_file(name: str | Path) -> Path:
    """The file or folder of a shipped model, a path, or a hub name, which may end in the name of a .ckpt."""
    path = SHIPPED.get(str(name), Path(name))
    if re.search("stable[-_]zero123", "/".join(path.parts[-3:]), re.IGNORECASE):
        raise UserError("Stable Zero123 takes another pose vector in tensors of the same shape, so it is not loaded.")
    if path.exists():
        return path
    if isinstance(name, str) and (hub := _HUB_NAME.fullmatch(name)) and not Path(path.parts[0]).exists():
        return hub_file(hub[1], hub[2]) if hub[2] else diffusers_layout.download(hub[1])
    raise UserError(
        f"No model {str(name)!r}. Give {' or '.join(map(repr, SHIPPED))}, a hub name, a diffusers folder, a .ckpt, "
        "or a .safetensors file that viewaudit trained."
    )


def model_label(path: Path) -> str:
    """For tables. The hub's cache names a model's folder by its revision."""
    if path.parent.name == "snapshots":
        return path.parents[1].name.removeprefix("models--").replace("--", "/")
    return path.name if path.is_dir() else path.stem


def _released_layout(path: Path) -> Any:
    return diffusers_layout if path.is_dir() else lightning_layout if path.suffix.lower() == ".ckpt" else None


def model_header(name: str | Path) -> dict[str, Any]:
    """Of a model that viewaudit saved: its `config`, and `notes` on how it was trained."""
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

    path = model_file(name)
    if layout := _released_layout(path):
        return layout.read_config(path)
    fields = frozen(model_header(path)["config"])
    cameras = CameraBand(**frozen(fields.pop("cameras")))
    return ModelConfig(**fields, cameras=cameras)


def load_model(name: str | Path = "small", device: torch.device | str | None = None) -> ViewModel:
    """A shipped model, one that `save_model` wrote, or a released one: a hub name, a diffusers folder or a .ckpt."""
    path = model_file(name)
    config, layout = model_config(path), _released_layout(path)
    if config.unet:  # drawing a billion random weights, only to replace them, would take longer than loading
        from accelerate import init_empty_weights
    # Building a network draws weights, which must not shift the caller's seed.
    with init_empty_weights() if config.unet else torch.random.fork_rng([]):
        model = ViewModel(config)
    weights = layout.read_state(path, config) if layout else read_weights(path)
    load_strictly(model, weights, path)
    return model.to(device or default_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def save_model(model: ViewModel, path: Path, notes: dict[str, Any]) -> None:
    header = {"format": FORMAT_VERSION, "config": asdict(model.config), "notes": notes}
    weights = {key: value.half().contiguous().cpu() for key, value in model.state_dict().items()}
    with atomic_write(path) as draft:
        draft.write_bytes(save(weights, {"viewaudit": json.dumps(header)}))
