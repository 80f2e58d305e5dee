"""Fetches as much history as a shallow CI clone needs for finding the merge base."""

from collections.abc import Mapping

from pytest_aqe.errors import AqeError
from pytest_aqe.git.repository import Repository

# The first is as far back as the gate looks for a baseline.
_DEPTHS = ("--depth=51", "--depth=1000", "--unshallow")


def reach(repository: Repository, base: str, environment: Mapping[str, str] = {}) -> str:
    """Returns the commit that `base`, a hash or a ref of origin, stands for. Raises AqeError."""
    is_ref = base.startswith("refs/")
    commit = "" if is_ref else repository.commit(base)
    environment = {**environment, "GIT_TERMINAL_PROMPT": "0"}
    for depth in _DEPTHS:
        if commit and repository.line("merge-base", commit, "HEAD"):
            break
        is_shallow = repository.line("rev-parse", "--is-shallow-repository") == "true"
        # The first that is named becomes FETCH_HEAD.
        wanted = (
            (depth, "--", "origin", base, repository.commit("HEAD"))
            if is_shallow
            else ("--", "origin", base)
        )
        repository.run("fetch", "--quiet", "--no-tags", *wanted, environment=environment)
        commit = repository.commit("FETCH_HEAD")
        if not is_shallow:
            break
    if not commit:
        raise AqeError(f"{base} could not be fetched")
    return commit
