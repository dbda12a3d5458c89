"""Install from a wheel and from a git URL, each into a new environment outside the checkout, and use them as users do.

Arguments go to `viewaudit run`. The git install takes the last commit. Each needs 7 GB, one after the other.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from lab_server import jupyterlab, with_a_stray_kernel  # noqa: E402

AWKWARD = "my {out} 结果"
IN_LAB = "01_cameras.ipynb"


def call(*command: str | Path, **options: object) -> None:
    print("+", *command, flush=True)
    subprocess.run(command, check=True, **options)


def build(folder: Path) -> Path:
    """The wheel is made from the sdist. Both must hold what git tracks of the package and notebooks, and no more."""
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    tracked = set(subprocess.check_output(["git", "ls-files"], cwd=ROOT, encoding="utf-8").splitlines())
    with tarfile.open(sdist) as tar, zipfile.ZipFile(wheel) as zipped:
        stray = {name.partition("/")[2] for name in tar.getnames()} - tracked - {"PKG-INFO"}
        packaged = {name for name in zipped.namelist() if ".dist-info/" not in name}
    wanted = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    wanted |= {f"viewaudit/{name}" for name in tracked if name.startswith("notebooks/")}
    if wrong := stray | (packaged ^ wanted):
        sys.exit(f"Missing from the wheel, or packaged but not in git: {sorted(wrong)}")
    return wheel


def check(*requirement: str | Path) -> None:
    with tempfile.TemporaryDirectory(prefix="viewaudit-") as temporary:
        (home := Path(temporary, AWKWARD)).mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIEWAUDIT"))}
        environment = with_a_stray_kernel(inherited, home / "jupyter")
        programs, copy = home / "env" / ("Scripts" if os.name == "nt" else "bin"), home / f"copy of {AWKWARD}"
        viewaudit, outside = programs / "viewaudit", {"cwd": home, "env": environment}
        call(sys.executable, "-m", "venv", programs.parent, **outside)
        call(programs / "python", "-m", "pip", "install", "--quiet", *requirement, **outside)
        for arguments in (["doctor"], ["run", *sys.argv[1:]], ["report"], ["init", copy]):
            call(viewaudit, *arguments, **outside)
        call(viewaudit, "run", IN_LAB, cwd=copy, env=environment)
        with jupyterlab([viewaudit, "lab"], copy, environment) as lab:
            print(lab.run(IN_LAB))
        for path in (*home.glob("results/*/run.json"), *home.glob("tables/*/*"), home / "report.html"):
            if any(own in path.read_text(encoding="utf-8") for own in (Path(temporary).name, f"{Path.home()}{os.sep}")):
                sys.exit(f"{path.relative_to(home)} holds a path of this machine.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as built:
        check(build(Path(built)), "--constraint", ROOT / "constraints.txt")
    check(f"git+{ROOT.as_uri()}")  # with the newest libraries
    print("Both installations work.")
