"""Runs git. Paths count from pytest's rootdir, wherever the top of the repository is."""

import os
import posixpath
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.git import top_folder, trusting

_DEEPEN = (
    "This clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` on GitHub or"
    " `GIT_DEPTH: 0` on GitLab."
)


class Repository:
    def __init__(self, root: Path, top: Path) -> None:
        self.root, self.top = root, top
        self.prefix = root.relative_to(top).as_posix()

    @classmethod
    def around(cls, root: Path) -> "Repository | None":
        top = top_folder(root)
        return cls(root, top) if top else None

    @classmethod
    def needed(cls, root: Path) -> "Repository":
        if found := cls.around(root):
            return found
        raise BadInput(f"--base needs git, but {root} is in no repository")

    def run(
        self,
        *args: str,
        may_say_no: bool = False,
        given: bytes = b"",
        environment: Mapping[str, str] = {},
    ) -> bytes:
        """With `may_say_no`, exit code 1 is an answer and not an error."""
        try:
            done = subprocess.run(
                [
                    "git",
                    "--no-optional-locks",
                    "-c",
                    "core.quotepath=off",
                    *trusting(self.top),
                    *args,
                ],
                cwd=self.top,
                env={**os.environ, **environment},
                input=given,
                capture_output=True,
                check=False,
            )
        except OSError as error:
            raise AqeError(f"git cannot be run: {error}") from error
        if done.returncode > may_say_no or done.returncode < 0:
            raise AqeError(f"git {args[0]} failed: {os.fsdecode(done.stderr).strip()}")
        return done.stdout

    def line(self, *args: str) -> str:
        return os.fsdecode(self.run(*args, may_say_no=True)).strip()

    def name(self, path: bytes | str) -> str:
        """From git's name for a file to ours."""
        text = os.fsdecode(path)
        return text if self.prefix == "." else posixpath.relpath("/" + text, "/" + self.prefix)

    def from_top(self, name: str) -> str:
        return posixpath.normpath(f"{self.prefix}/{name}")

    def names(self, *args: str, given: bytes = b"") -> list[str]:
        """For a command that lists files with -z."""
        listed = self.run(*args, may_say_no=True, given=given).split(b"\0")
        return [self.name(each) for each in listed if each]

    def commit(self, ref: str) -> str:
        """Empty if there is none of that name."""
        return self.line("rev-parse", "-q", "--verify", "--end-of-options", ref + "^{commit}")

    def merge_base(self, ref: str) -> str:
        commit = self.commit(ref)
        if commit and (base := self.line("merge-base", commit, "HEAD")):
            return base
        if commit:
            problem = f"{ref} and HEAD have no commit in common."
        elif self.commit(f"origin/{ref}"):
            raise BadInput(f"git knows no commit {ref}: did you mean origin/{ref}?")
        else:
            problem = f"git knows no commit {ref}. Check the name, and fetch it."
        is_shallow = self.line("rev-parse", "--is-shallow-repository") == "true"
        raise BadInput(f"{problem} {_DEEPEN}" if is_shallow else problem)

    def ancestors(self, commit: str, most: int) -> list[str]:
        """The commit itself, then its first parents."""
        return self.line("rev-list", "--first-parent", f"-{most}", commit, "--").split()

    def contents(self, commit: str, names: Collection[str]) -> dict[str, bytes]:
        """Of those of the files that the commit has."""
        inside = [n for n in names if "\n" not in n and not self.from_top(n).startswith("../")]
        asked = b"".join(os.fsencode(f"{commit}:{self.from_top(name)}\n") for name in inside)
        answer, start, found = self.run("cat-file", "--batch", given=asked), 0, {}
        for name in inside:
            end = answer.index(b"\n", start) + 1
            *_, kind, size = answer[start:end].split()
            start = end + (int(size) + 1 if size.isdigit() else 0)
            if kind == b"blob" and size.isdigit():
                found[name] = answer[end : start - 1]
        return found

    def untracked(self) -> list[str]:
        return self.names("ls-files", "-z", "--others", "--exclude-standard")

    def ignored(self, names: Collection[str]) -> set[str]:
        inside = [each for each in map(self.from_top, names) if not each.startswith("../")]
        if not inside:
            return set()
        given = b"".join(os.fsencode(f"./{each}\0") for each in inside)
        found = self.names("check-ignore", "-z", "--stdin", given=given)
        return set(map(posixpath.normpath, found))
