"""Running the notebooks in order, through papermill."""

import ast
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock
from jupyter_core.utils import run_sync
from pydantic import TypeAdapter, ValidationError

from viewaudit.errors import NotebookError, UnavailableError, UserError, unknown_name
from viewaudit.files import NO_ROOM, NoRoomError, no_room, replace_durably, writing
from viewaudit.networks import MissingNetworkError
from viewaudit.runs.fingerprints import PACKAGE
from viewaudit.runs.kernels import Kernel
from viewaudit.runs.profiles import PROFILE_KEYS, Profile, load_profile
from viewaudit.typed_values import with_numbers

# A wheel carries them inside the package, and a checkout beside it.
NOTEBOOKS = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1] / "notebooks"
_RUNNER_PARAMETERS = ("profile", "out", "overrides")
_UNFINISHED = ".unfinished"


def _literal(path: Path) -> str:
    """papermill reads braces in a path as a template."""
    return str(path).replace("{", "{{").replace("}", "}}")


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """By path, name or number. With no names, all twelve."""
    bundled = {path.stem: path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}

    def find(name: str) -> Path:
        if name.endswith(".ipynb") and Path(name).is_file():
            return Path(name)
        for stem, path in bundled.items():
            if name.removesuffix(".ipynb").zfill(2) in (stem, *stem.split("_", 1)):
                return path
        raise unknown_name("notebook", name, bundled)

    return [find(name) for name in names] or list(bundled.values())


def _own_defaults(notebook: Path) -> dict[str, Any]:
    import papermill  # it takes two seconds, which finding and copying notebooks need not wait for

    try:
        declared = papermill.inspect_notebook(_literal(notebook), parameters={})
        return {name: ast.literal_eval(p["default"]) for name, p in declared.items() if name not in _RUNNER_PARAMETERS}
    except (ValueError, SyntaxError) as error:
        raise UserError(f"{notebook} is not a notebook whose parameters have literal defaults: {error}") from error


def _typed_like(default: Any, name: str, text: str) -> Any:
    try:
        return text if default is None else TypeAdapter(kind := type(default)).validate_python(with_numbers(text, kind))
    except UserError as error:
        raise UserError(f"{name} cannot be {text!r}: {error}") from error
    except ValidationError as error:
        raise UserError(f"{name} cannot be {text!r}: {error.errors()[0]['msg']}") from error


def _profile_value(text: str) -> Any:
    """Left as text for the profile to convert, so that a folder may be called `2024` or `no`."""
    if text in ("null", "None"):
        return None
    try:
        return yaml.load(text, yaml.BaseLoader) if text.startswith("[") else text
    except yaml.YAMLError as error:
        raise UserError(f"{text!r} is not a list such as [a, b].") from error


def notebook_parameters(
    notebooks: Sequence[Path], profile: str, out: Path, given: Mapping[str, str]
) -> tuple[Profile, dict[Path, dict[str, Any]]]:
    """The profile, and what each notebook is passed. `given` are profile keys or the notebooks' own parameters."""
    defaults = {path: _own_defaults(path) for path in notebooks}
    valid = [*PROFILE_KEYS, *(name for own in defaults.values() for name in own)]
    if unknown := [name for name in given if name not in valid]:
        raise unknown_name("parameter", unknown[0], valid)
    overrides = {name: _profile_value(text) for name, text in given.items() if name in PROFILE_KEYS}
    return load_profile(profile, overrides), {
        path: {"profile": profile, "out": str(out), "overrides": overrides}
        | {name: _typed_like(own[name], name, text) for name, text in given.items() if name in own}
        for path, own in defaults.items()
    }


def run_notebooks(plan: Mapping[Path, dict[str, Any]], executed: Path, kernel: Kernel) -> None:
    """Each with its parameters, and into a copy in the folder `executed`."""
    for number, (path, own) in enumerate(plan.items(), start=1):
        label = f"[{number}/{len(plan)}] {path.stem if path.parent == NOTEBOOKS else path}"
        started = time.monotonic()
        with writing(executed / path.name), FileLock(executed / _UNFINISHED / f"{path.stem}.lock"):
            _execute(path, executed / path.name, own, label, kernel.cleared(shared=path.parent == NOTEBOOKS))
        print(f"{label}: {time.monotonic() - started:.1f} s", file=sys.stderr)


def _execute(notebook: Path, copy: Path, parameters: dict[str, Any], label: str, manager: Any) -> None:
    """papermill rewrites its file in place after each cell, so only a whole run replaces the earlier `copy`."""
    import papermill
    from nbclient.exceptions import DeadKernelError

    bar = {"desc": label, "leave": False, "disable": not sys.stderr.isatty()}
    draft, failed = copy.parent / _UNFINISHED / copy.name, copy.with_suffix(".failed.ipynb")
    try:
        papermill.execute_notebook(_literal(notebook), _literal(draft), parameters, progress_bar=bar, km=manager)
    except papermill.PapermillExecutionError as error:
        replace_durably(draft, failed)
        place = f"{notebook.stem} stopped at cell In [{error.exec_count}]"
        if error.ename in (kind.__name__ for kind in (UserError, UnavailableError, MissingNetworkError, NoRoomError)):
            raise UserError(f"{place}: {error.evalue}") from error
        if NO_ROOM.search(error.evalue):
            raise no_room(f"what cell In [{error.exec_count}] of {notebook.stem} writes") from error
        raise NotebookError(f"{place}: {error.ename}: {error.evalue}\nThe traceback is in {failed}.") from error
    except DeadKernelError as error:
        replace_durably(draft, failed)
        raise NotebookError(f"The kernel died in {notebook.stem}, perhaps for lack of memory. See {failed}.") from error
    except KeyboardInterrupt:
        if manager.has_kernel:  # asked politely in mid-cell, it would print a traceback as it went
            run_sync(manager.shutdown_kernel)(now=True)
        raise
    replace_durably(draft, copy)
    failed.unlink(missing_ok=True)
