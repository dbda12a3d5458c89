"""Each test runs new processes on a copy of the package, with one small kernel that inlines from two other files."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from viewaudit.kernel_cache import PACKAGE

SOURCES = {
    "constant.py": "FACTOR = 2\n",
    "helper.py": """
from numba import njit
from viewaudit.constant import FACTOR

@njit(inline="always")
def times(x):
    return FACTOR * x
""",
    "small.py": """
from viewaudit.helper import times
from viewaudit.kernel_cache import kernel

@kernel()
def scaled(x):
    return times(x)
""",
}


class Installation:
    """A plain file in a folder's place keeps even root from writing there."""

    def __init__(self, root):
        self.root, self.package, self.home = root, root / "site" / "viewaudit", root / "home"
        self.package.mkdir(parents=True)
        for file in PACKAGE.glob("*.py"):
            shutil.copy(file, self.package)
        for name, source in SOURCES.items():
            (self.package / name).write_text(source)
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_CACHE")}
        self.environment |= {"PYTHONPATH": str(self.package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
        self.environment |= {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home / "cache")}

    def start(self, code):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", code], env=self.environment, cwd=self.root, **options)

    def calling(self, *arguments):
        results = f"*map(scaled, {arguments}), 'compiled', len(scaled.stats.cache_misses)"
        return self.start(f"from viewaudit.small import scaled; print({results})")

    def call(self, *arguments):
        return finished(self.calling(*arguments))


def finished(process):
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return output.strip()


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


@pytest.mark.parametrize("folder", ["site", "home", "chosen"])
def test_a_kernel_is_compiled_once_and_again_when_what_it_inlines_changes(installed, tmp_path, folder):
    if folder != "site":
        (installed.package / "__pycache__").touch()
    if folder == "chosen":
        installed.environment["NUMBA_CACHE_DIR"] = str(tmp_path / folder)
    assert [installed.call(5), installed.call(5)] == ["10 compiled 1", "10 compiled 0"]

    (installed.package / "constant.py").write_text("FACTOR = 3\n")
    os.utime(installed.package / "constant.py", (0, 0))  # installers may keep a file's old date
    assert installed.call(5) == "15 compiled 1"
    assert [file.relative_to(tmp_path).parts[0] for file in tmp_path.rglob("*.nbc")] == [folder]


def test_with_nowhere_to_write_kernels_still_run_and_say_what_to_set(installed):
    (installed.package / "__pycache__").touch()
    installed.home.touch()
    output, errors = installed.calling(5).communicate()
    assert output.strip() == "10 compiled 1"
    assert "Set NUMBA_CACHE_DIR" in errors


def test_processes_that_start_together_keep_every_signature(installed):
    processes = [installed.calling(argument) for argument in (5, 0.25, 1j, 5)]
    assert [finished(process).split()[0] for process in processes] == ["10", "0.5", "2j", "10"]
    assert installed.call(5, 0.25, 1j) == "10 0.5 2j compiled 0"


def test_a_file_that_was_cut_short_is_compiled_again(installed):
    installed.call(5)
    (file,) = installed.package.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:-100])
    assert installed.call(5) == "10 compiled 1"


def test_importing_the_package_loads_no_library(installed):
    assert finished(installed.start("import sys, viewaudit; print({'numba', 'numpy'} & set(sys.modules))")) == "set()"


def test_no_kernel_uses_numbas_own_cache():
    own = re.compile(r"(@|= )(numba\.)?njit\(.*cache=True")
    assert {file.name for file in PACKAGE.rglob("*.py") if own.search(file.read_text("utf-8"))} == set()
