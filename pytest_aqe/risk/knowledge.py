"""What is known of a repository's risk, as the store keeps it."""

from collections.abc import Mapping
from typing import NamedTuple

from pytest_aqe.risk.model import Model, default
from pytest_aqe.risk.past import Past
from pytest_aqe.store.cache import Cache

HIGH = 0.6


class Knowledge(NamedTuple):
    own: Model | None = None
    """Fitted to this repository."""
    about: str = "the default model, with no history: `aqe analyze diff` reads it"
    commit: str = ""
    past: Past = Past()
    files: Mapping[str, float] = {}
    """The chance that each holds a defect."""

    @property
    def model(self) -> Model:
        return self.own or default()

    @classmethod
    def load(cls, cache: Cache) -> "Knowledge":
        if not (stored := cache.get("risk", "")):
            return cls()
        own, about, commit, past, files = stored
        return cls(own and Model(*own), about, commit, Past(*past), files)

    def save(self, cache: Cache) -> None:
        past = self.past.files, self.past.people
        cache.put("risk", "", (self.own, self.about, self.commit, past, self.files))
