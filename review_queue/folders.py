"""Where the templates and migrations are."""

from pathlib import Path


def folder(name: str) -> Path:
    """A wheel has the folder inside this package; a checkout has it beside the package."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
