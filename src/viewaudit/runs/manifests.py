"""A manifest as it is stored: the names of the runs behind a profile's tables, by role."""

import re
from pathlib import Path
from typing import Any

from viewaudit.errors import UserError
from viewaudit.files import read_json

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
RUN_NAME = re.compile(r"\w+-[0-9a-f]{12}")


def damaged_manifest(path: Path) -> UserError:
    return UserError(f"{path} is damaged. Run its profile again, or delete it.")


def read_stored_manifest(path: Path) -> dict[str, Any]:
    try:
        stored = {"studies": []} | read_json(path)
        newer = stored["format"] > FORMAT_VERSION
        sound = newer or (
            isinstance(stored["profile"], str)
            and all(isinstance(study, str) for study in stored["studies"])
            and all(names and all(map(RUN_NAME.fullmatch, names)) for names in stored["runs"].values())
        )
    except (UserError, KeyError, TypeError, AttributeError):
        sound = False
    if not sound:
        raise damaged_manifest(path)
    if newer:
        raise UserError(f"{path} was written by a newer viewaudit. Upgrade to read it.")
    return stored
