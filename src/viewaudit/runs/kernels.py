"""The kernel that notebooks run in: this very interpreter, whatever kernels are registered."""

from typing import Any, Self

from ipykernel.kernelspec import make_ipkernel_cmd
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from viewaudit.runs.executors import SCHEDULER_VARIABLE

_START = "__import__('viewaudit.startup').startup.collect_rarely()"
_CLEAR = "__import__('viewaudit.startup').startup.forget_notebook()"


class _Manager(AsyncKernelManager):
    kernel_spec = KernelSpec(language="python")

    def __init__(self, scheduler: str | None) -> None:
        super().__init__()
        command = make_ipkernel_cmd(extra_arguments=["--log-level=ERROR", f"--IPKernelApp.code_to_run={_START}"])
        variables = {"TQDM_DISABLE": "1", SCHEDULER_VARIABLE: scheduler or ""}  # a parameter would be saved
        self.kernel_spec, self.clients = KernelSpec(argv=command, language="python", env=variables), list[Any]()

    def client(self, **options: Any) -> Any:
        """papermill leaves the clients of a kernel that it was lent open."""
        self.clients.append(super().client(**options))
        return self.clients[-1]


class Kernel:
    """Importing torch and diffusers takes longer than most notebooks do, so the bundled ones share a process."""

    def __init__(self, scheduler: str | None) -> None:
        self.scheduler, self.shared = scheduler, False
        self.manager = _Manager(scheduler)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for client in self.manager.clients:
            client.stop_channels()
        if self.manager.has_kernel:
            run_sync(self.manager.shutdown_kernel)()

    def cleared(self, shared: bool) -> AsyncKernelManager:
        """With no variables. A notebook that is not `shared` may change anything, so it gets a process of its own."""
        if shared and self.shared:
            client = self.manager.clients.pop()
            run_sync(client.execute_interactive)(_CLEAR, silent=True)
            client.stop_channels()
        else:
            self.__exit__()
            self.manager, self.shared = _Manager(self.scheduler), shared
        return self.manager
