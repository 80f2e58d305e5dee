"""The project's own files."""

import os
from pathlib import Path

from pytest_aqe.git.repository import Repository
from pytest_aqe.places import CACHES

_NOT_OURS = CACHES | {"site-packages", "dist-packages", "node_modules", ".git", ".tox", ".nox"}


def project_files(root: Path) -> list[str]:
    """All under the rootdir that git does not ignore, but for environments and links."""
    repository = Repository.around(root)
    # A project can lie in an ignored folder of another repository.
    if repository and (repository.prefix == "." or not repository.ignored(["."])):
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = set(repository.names(*listing, "--", f":(literal){repository.prefix}"))
    else:
        names = set()
        for folder, folders, files in os.walk(root):
            folders[:] = (each for each in folders if each not in _NOT_OURS)
            names.update(Path(folder, each).relative_to(root).as_posix() for each in files)
    environments = tuple(n.removesuffix("pyvenv.cfg") for n in names if n.endswith("/pyvenv.cfg"))
    return sorted(
        name
        for name in names
        if _NOT_OURS.isdisjoint(name.split("/")) and not name.startswith(environments)
        if os.path.isfile(path := os.path.join(root, name)) and not os.path.islink(path)
    )
