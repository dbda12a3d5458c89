"""`viewaudit report`: a profile's verdicts, tables, figures and provenance, as one HTML file."""

from pathlib import Path

from viewaudit.audit.manifest import MANIFEST, Manifest, read_manifest
from viewaudit.audit.publishing import LAPTOP_RECORDS, committed_laptop
from viewaudit.errors import UserError, require_folder, unknown_name
from viewaudit.files import write_text
from viewaudit.report.page import render
from viewaudit.runs.profiles import load_profile
from viewaudit.runs.store import RunStore

REPORT = "report.html"


def _find_manifest(out: Path, profile: str | None) -> Path:
    found = sorted((out / "tables").glob(f"*/{MANIFEST}"), key=lambda path: path.stat().st_mtime_ns)
    named = {"laptop": LAPTOP_RECORDS / MANIFEST} | {path.parent.name: path for path in found}
    if profile is None:
        return found[-1] if found else named["laptop"]
    name = load_profile(profile).name if profile not in named and Path(profile).is_file() else profile
    if name not in named:
        raise UserError(f"{unknown_name('finished profile', name, named)} `viewaudit run` writes a profile's tables.")
    return named[name]


def _read(path: Path, out: Path) -> tuple[Manifest, bool]:
    """The manifest, and whether its records are those that ship with the package."""
    if path.read_bytes() == (LAPTOP_RECORDS / MANIFEST).read_bytes():
        return committed_laptop(), True
    try:
        return read_manifest(path, RunStore(out / "results")), False
    except (FileNotFoundError, KeyError, ValueError) as error:
        raise UserError(f"The runs that {path} lists cannot be read: {error}. Run the profile again.") from error


def write_report(out: Path = Path(), profile: str | None = None) -> tuple[Path, str]:
    """Returns the file, and in words what it is about. With no finished profile, that is the committed `laptop`."""
    manifest, committed = _read(_find_manifest(require_folder(out, "output"), profile), out)
    subject = "the laptop runs that ship with viewaudit" if committed else f"the profile {manifest.profile}"
    write_text(out / REPORT, render(manifest, subject))
    return out / REPORT, subject
