import ast
import json
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
DECLARED = {
    own.name: own for own in map(Requirement, PROJECT["dependencies"] + EXTRAS["cluster"] + EXTRAS["background"])
}
RECORDS = [*ROOT.glob("results/*/run.json"), *ROOT.glob("src/viewaudit/audit/laptop/*/run.json")]


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [own.name for own in node.names]
            yield from (name.partition(".")[0] for name in names)


def test_every_library_that_the_package_or_a_notebook_imports_is_declared():
    sources = [path.read_bytes() for path in ROOT.glob("src/**/*.py")]
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_bytes())["cells"]
        sources += [re.sub("(?m)^%.*", "", "".join(own["source"])) for own in cells if own["cell_type"] == "code"]
    modules = {name for source in sources for name in imported(source)} - sys.stdlib_module_names
    modules -= {"viewaudit", "pydantic_core"}  # pydantic pins its core
    owners = packages_distributions()
    assert {"torch", "PIL"} < modules
    assert [name for name in modules if not set(map(canonicalize_name, owners.get(name, ()))) & set(DECLARED)] == []
    assert {*EXTRAS["cluster"], *EXTRAS["background"]} <= set(EXTRAS["dev"])


def test_the_constraints_are_allowed_and_are_the_versions_behind_the_committed_records():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    assert all(version in DECLARED[name].specifier and "+" not in version for name, version in pins.items())
    quick = (ROOT / "tables/quick/manifest.json").read_text(encoding="utf-8")  # results/ may hold other runs too
    used = {
        (name, version.partition("+")[0])
        for path in RECORDS
        if path.parents[1].name == "laptop" or path.parent.name in quick
        for name, version in json.loads(path.read_bytes())["libraries"].items()
        if name != "python"
    }
    assert used
    assert used <= pins.items()


def test_no_record_table_or_notebook_holds_a_token_or_a_home_path():
    private = re.compile(rb"(?<![\w/+])(/home/|/root/|/Users/|/tmp/|[A-Z]:\\+Users|hf_[A-Za-z]{30})|site-packages")
    files = [*RECORDS, *ROOT.glob("tables/*/*"), *ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("src/**/manifest.json")]
    assert len(files) > 500
    assert [path for path in files if private.search(re.sub(rb'"image/\w+": "[^"]*"', b"", path.read_bytes()))] == []
