"""Where the book's pages and settings are."""

from pathlib import Path
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode

ROOT = Path(__file__).resolve().parents[2]


def pages(root: Path = ROOT) -> list[Path]:
    """List the chapters, then the other pages."""
    patterns = ["notebooks/*.ipynb", "book/*.ipynb", "book/*.md"]
    return [path for pattern in patterns for path in sorted(root.glob(pattern))]


def read(path: Path) -> NotebookNode:
    """Read a notebook, or a Markdown page as a notebook of one cell."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        return nbformat.reads(text, as_version=4)
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])


def write(path: Path, notebook: NotebookNode) -> None:
    """Undo `read`, leaving an unchanged file untouched."""
    is_notebook = path.suffix == ".ipynb"
    text = nbformat.writes(notebook) + "\n" if is_notebook else notebook.cells[0].source
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """List the code cells, without the one that only Colab needs."""
    return [c for c in notebook.cells if c.cell_type == "code" and c.id != "colab"]


def repository(root: Path = ROOT) -> dict[str, Any]:
    """Return the ``url`` and ``branch`` under which the book is published."""
    settings = yaml.safe_load((root / "_config.yml").read_text(encoding="utf-8"))
    return settings["repository"]
