"""Copy the executed quick notebooks over those in notebooks/."""

from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]


def without_traces_of_the_run(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """papermill adds paths, times and a cell of parameters. A widget needs its kernel, so only its picture stays."""
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata = {"tags": tags} if (tags := cell.metadata.get("tags")) else {}
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), start=1):
        for counted in (cell, *cell.outputs):
            counted.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
            if "execution_count" in counted:
                counted.execution_count = count
    return notebook


if __name__ == "__main__":
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        executed = nbformat.read(ROOT / "results" / "notebooks" / "quick" / path.name, as_version=4)
        nbformat.write(without_traces_of_the_run(executed), path)
