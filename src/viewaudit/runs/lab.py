"""A JupyterLab that runs notebooks in this very interpreter."""

from collections.abc import Sequence
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager


class OwnKernel(KernelSpecManager):
    """With no folder of registered kernels, `python3` is the server's own interpreter."""

    def _kernel_dirs_default(self) -> list[str]:
        return []


def serve(folder: Path, options: Sequence[str]) -> None:
    """Until JupyterLab is stopped. The `options` are its own."""
    from jupyterlab.labapp import LabApp

    kernels = f"--ServerApp.kernel_spec_manager_class={__name__}.{OwnKernel.__name__}"
    LabApp.launch_instance([str(folder.absolute()), kernels, *options])
