"""What a CI job is to do, given the event that started it."""

from dataclasses import dataclass, field


@dataclass
class Job:
    base: str = ""
    """The commit to compare with, if there is one."""
    everything: bool = False
    """Whether to run every test."""
    may_comment: bool = False
    name: str = ""
    """Of its comment and its artifacts."""
    state: str = ""
    """The folder of the store and the reports."""
    save_key: str = ""
    """GitHub's cache key for this job's state. Empty if it must not be saved."""
    restore_keys: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
