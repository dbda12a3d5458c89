"""Editable copies of the notebooks, and a JupyterLab that runs them in this very interpreter."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager

from viewaudit.errors import UserError
from viewaudit.files import atomic_write
from viewaudit.runs.notebooks import find_notebooks


def copy_notebooks(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the new files, and those that were there already and are left alone."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the notebooks.")
    new, kept = list[Path](), list[Path]()
    for notebook in find_notebooks([]):
        if (copy := folder / notebook.name).exists() or copy.is_symlink():
            kept.append(copy)
            continue
        with atomic_write(copy) as draft:
            shutil.copyfile(notebook, draft)  # without the permissions, since an installation may be read-only
        new.append(copy)
    return new, kept


class OwnKernel(KernelSpecManager):
    """With no folder of registered kernels, `python3` is the server's own interpreter."""

    def _kernel_dirs_default(self) -> list[str]:
        return []


def serve(folder: Path, options: Sequence[str]) -> None:
    """Until JupyterLab is stopped. The `options` are its own."""
    from jupyterlab.labapp import LabApp

    kernels = f"--ServerApp.kernel_spec_manager_class={__name__}.{OwnKernel.__name__}"
    LabApp.launch_instance([str(folder.absolute()), kernels, *options])
