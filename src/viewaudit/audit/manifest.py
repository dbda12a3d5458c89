"""The manifest: which run records a profile's tables are made from."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from viewaudit.audit.spotless_plan import MAIN
from viewaudit.files import to_json, write_text
from viewaudit.runs.manifests import FORMAT_VERSION, damaged_manifest, read_stored_manifest
from viewaudit.runs.manifests import MANIFEST as MANIFEST
from viewaudit.runs.store import Run, RunStore

SPLATS = "splats"  # a splatting role is "splats/<variant>", and then "/<scene>" for any but the main scene


@dataclass(frozen=True)
class Manifest:
    profile: str
    splats: dict[tuple[str, str], list[Run]]  # by scene and variant
    studies: list[str]
    others: dict[str, Run]  # by role

    @property
    def runs(self) -> dict[str, Run]:
        """By name."""
        return {run.name: run for run in chain(self.others.values(), *self.splats.values())}

    @property
    def roles(self) -> dict[str, list[str]]:
        """The names of each role's runs."""
        roles = {role: [run.name] for role, run in self.others.items()}
        for (scene, variant), runs in self.splats.items():
            roles[f"{SPLATS}/{variant}" + f"/{scene}" * (scene != MAIN)] = [run.name for run in runs]
        return roles

    def text(self) -> str:
        return to_json({"format": FORMAT_VERSION, "profile": self.profile, "studies": self.studies, "runs": self.roles})

    def write(self, path: Path) -> None:
        write_text(path, self.text())


def read_manifest(path: Path, store: RunStore) -> Manifest:
    """Needs only the records, not their artefacts or the code that made them."""
    stored, splats, others = read_stored_manifest(path), {}, {}
    for role, names in stored["runs"].items():
        kind, *rest = role.split("/")
        if kind == SPLATS and rest:
            splats[rest[1] if len(rest) > 1 else MAIN, rest[0]] = [store.read(name) for name in names]
        elif len(names) == 1:
            others[role] = store.read(*names)
        else:
            raise damaged_manifest(path)
    return Manifest(stored["profile"], splats, stored["studies"], others)
