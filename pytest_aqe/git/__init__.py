"""What we ask of git. A project need not be in a repository."""

from pathlib import Path


def top_folder(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)
