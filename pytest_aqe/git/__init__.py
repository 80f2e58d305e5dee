"""What we ask of git. A project need not be in a repository."""

import os
from pathlib import Path


def top_folder(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def trusting(top: Path) -> list[str]:
    """Options for a CI job in a container, where the checkout belongs to another user."""
    is_job = "GITHUB_ACTIONS" in os.environ or "GITLAB_CI" in os.environ
    return ["-c", f"safe.directory={top}"] if is_job else []
