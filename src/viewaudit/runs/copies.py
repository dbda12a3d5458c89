"""A user's editable copies of the bundled notebooks."""

import shutil
from pathlib import Path

from viewaudit.errors import UserError
from viewaudit.files import atomic_write, read_json, to_json, write_text
from viewaudit.runs.file_hashes import hash_json
from viewaudit.runs.notebooks import find_notebooks

COPIED = ".viewaudit-copies.json"  # each copy's hash when it was made, since an upgrade changes the originals


def _hash_cells(notebook: Path) -> str:
    """Without their outputs."""
    try:
        return hash_json(["".join(cell["source"]) for cell in read_json(notebook)["cells"]])
    except (KeyError, TypeError) as error:
        raise UserError(f"{notebook} is not a notebook.") from error


def _copied(folder: Path) -> dict[str, str]:
    return read_json(folder / COPIED) if (folder / COPIED).is_file() else {}


def copy_notebooks(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the new files, and those that were there already and are left alone."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the notebooks.")
    new, kept = list[Path](), list[Path]()
    for notebook in find_notebooks([]):
        if (copy := folder / notebook.name).exists() or copy.is_symlink():
            kept.append(copy)
            continue
        write_text(folder / COPIED, to_json(_copied(folder) | {copy.name: _hash_cells(notebook)}))
        with atomic_write(copy) as draft:
            shutil.copyfile(notebook, draft)  # without the permissions, since an installation may be read-only
        new.append(copy)
    return new, kept


def with_edits(notebooks: list[Path]) -> list[Path]:
    """Each bundled one is replaced by its copy in the current folder, if that has been edited."""
    bundled, copied = find_notebooks([]), _copied(Path())

    def is_edited(copy: Path) -> bool:
        return copy.name in copied and copy.is_file() and _hash_cells(copy) != copied[copy.name]

    return [Path(own.name) if own in bundled and is_edited(Path(own.name)) else own for own in notebooks]
