"""What `viewaudit doctor` prints. People paste it into bug reports, so it holds no token and no home folder."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import joblib
import torch
from huggingface_hub import constants
from tabulate import tabulate

from viewaudit import __version__, networks
from viewaudit.audit import needs
from viewaudit.audit.workbook import Workbook
from viewaudit.audit.workload import workload
from viewaudit.data import backgrounds
from viewaudit.errors import choose
from viewaudit.metrics.features import network_file
from viewaudit.metrics.perceptual import trunk_file
from viewaudit.runs.machine import hardware, library_versions
from viewaudit.runs.profiles import load_profile
from viewaudit.sizes import free_space, rough_size

# By the extra's name: a module that it brings, what it is for, and what pip needs.
_EXTRAS = {
    "background": ("rembg", "removing a photo's background", '"rembg[cpu]"'),
    "cluster": ("distributed", "run --scheduler", "distributed"),
}
# Those that commands use, whatever the profile: how to find each, and what it is for.
_NETWORKS: dict[str, tuple[Callable[[], object], str]] = {
    networks.VGG: (partial(trunk_file, "vgg"), "LPIPS-VGG in score, explain, rank and splat"),
    networks.DINOV2: (partial(network_file, "dinov2"), "splat's masks"),
    networks.ALEXNET.name: (partial(trunk_file, "alex"), "protocols with LPIPS-AlexNet"),
    networks.FID_INCEPTION.name: (partial(network_file, "inception"), "FID and KID"),
    networks.INCEPTION_TV: (partial(network_file, "inception-tv"), "the ignite protocol"),
    networks.BIREFNET: (backgrounds.find_network, "removing a photo's background"),
}


def fetch_networks(profile: str, others: Sequence[str], folder: Path | None) -> None:
    finders = [choose("network", name, _NETWORKS)[0] for name in others]
    for find in needs.network_finders(Workbook(load_profile(profile), Path())) + finders:
        networks.fetch(find, folder)


def _nvcc() -> str | None:
    """Where torch looks for it. Asking gsplat would start the compiler."""
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return shutil.which("nvcc", path=Path(toolkit, "bin")) or shutil.which("nvcc")


def _splatting_lacks() -> list[str]:
    if torch.cuda.is_available() and not (_nvcc() or find_spec("gsplat.csrc")):
        return ["the CUDA toolkit's nvcc (or set CUDA_VISIBLE_DEVICES=-1 to use the CPU)"]
    return []


def _machine() -> Iterator[tuple[str, str]]:
    own = hardware()
    yield "viewaudit", f"{__version__} on {platform.platform()}, in {sys.prefix}"
    yield "libraries", ", ".join(f"{name} {version}" for name, version in library_versions().items())
    yield "processor", f"{own['processor']}; cores: {joblib.cpu_count()}; torch's threads: {own['threads']}"
    yield "memory", f"{own['memory_gb']} GB"
    yield "disk", f"{free_space(Path())}; for networks, {free_space(Path(constants.HF_HUB_CACHE))}"
    for index in range(torch.cuda.device_count()) if own["gpu"] else ():
        gpu = torch.cuda.get_device_properties(index)
        yield "GPU", f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB"
    if not own["gpu"]:
        yield "GPU", f"none for torch (CUDA: {torch.version.cuda or 'not built in'}), so all runs on the CPU"
    yield "nvcc", f"{_nvcc() or 'not found'}; only splatting on a GPU needs it"
    for name, (module, purpose, requirement) in _EXTRAS.items():
        yield (
            f"{name} extra",
            "installed" if find_spec(module) else f"missing; for {purpose}, pip install {requirement}",
        )


def _networks() -> Iterator[tuple[str, str]]:
    for name, (find, purpose) in _NETWORKS.items():
        state = f"missing, {rough_size(networks.GIGABYTES.get(name))}" if networks.absence(find) else "here"
        yield name, f"{state}; for {purpose}"
    folder = os.environ.get(networks.FOLDER_VARIABLE)
    yield networks.FOLDER_VARIABLE, folder + " (no such folder)" * (not Path(folder).is_dir()) if folder else "not set"
    yield "downloads", "off, by HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else "at first use"


def _state(lacks: Sequence[str]) -> str:
    return f"needs {'; '.join(lacks)}" if lacks else "ready"


def _commands() -> Iterator[tuple[str, str]]:
    absent = [name for name in (networks.VGG, networks.DINOV2) if networks.absence(_NETWORKS[name][0])]
    yield "init, lab, report, protocols, data, runs", "ready"
    yield "views, reconstruct, mesh, score-mesh", "ready"
    yield "score, explain, rank", "ready, but for metrics whose network is missing above"
    yield "splat", _state([*absent, *_splatting_lacks()])


def _profile(choice: str) -> str:
    book = Workbook(load_profile(choice), Path())
    batches, absent, data = workload(book), needs.missing_networks(book), needs.missing_data(book)
    lacks = _splatting_lacks() * ("spotless" in book.profile.parts)
    if book.profile.name.startswith("paper") and not torch.cuda.is_available():
        lacks.append("a GPU, here or behind --scheduler")
    if absent:
        sizes = ", ".join(f"{name} ({rough_size(networks.GIGABYTES.get(name))})" for name in absent)
        lacks.append(f"{sizes}: `viewaudit doctor --profile {choice} --fetch`")
    if data:
        lacks.append(f"{', '.join(own.name for own in data)}: see `viewaudit run --profile {choice} --dry-run`")
    runs, disk = sum(own.runs for own in batches), rough_size(sum(own.size for own in batches) / 1e9)
    return "\n".join(
        [f"{'not ready' if lacks else 'ready'}: {runs:,} runs, {disk}", *(f"needs {own}" for own in lacks)]
    )


def describe_machine(profiles: Sequence[str]) -> str:
    sections = {
        "Machine": _machine(),
        "Networks": _networks(),
        "Commands": _commands(),
        "Profiles of viewaudit run": ((name, _profile(name)) for name in profiles),
    }
    text = "\n\n".join(
        f"{title}\n{tabulate(rows, disable_numparse=True, tablefmt='plain')}" for title, rows in sections.items()
    )
    return re.sub(rf"(?<!\S){re.escape(str(Path.home()))}(?![\w-])", "~", text)
