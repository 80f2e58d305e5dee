"""The two sources of candidates: a search, and a model."""

import json
import sqlite3
import time

from pytest_aqe.bank import patterns, words
from pytest_aqe.errors import AqeError
from pytest_aqe.generation import candidates, seeds
from pytest_aqe.generation.candidates import Candidate, Naming
from pytest_aqe.generation.prompting import Prompting, techniques
from pytest_aqe.generation.providers import Models
from pytest_aqe.generation.sandbox import Sandbox
from pytest_aqe.generation.sieve import Sieve
from pytest_aqe.generation.subject import Subject
from pytest_aqe.masking import Masker
from pytest_aqe.source.outline import Function

PLAIN, ADVISED = "gap", "gap, with patterns"
_KIND, _ALIKE = "generated-test", 0.3
_STUB = "def test_search():\n    from pytest_aqe.generation.search import main\n\n    main({!r})\n"


def by_search(
    sandbox: Sandbox,
    subject: Subject,
    naming: Naming,
    seconds: float,
    seed: int,
    has_hypothesis: bool,
) -> list[Candidate]:
    """It runs as a test, so that the project's conftest has set all up."""
    file, output = sandbox.folder / "job.json", sandbox.folder / "found.jsonl"
    own = seeds.gather(
        [subject.source, *((sandbox.root / each).read_bytes() for each in subject.near[:5])]
    )
    mask = Masker()
    job = {
        "module": subject.module, "alias": subject.alias, "path": str(sandbox.root / subject.path),
        "missing": subject.missing, "branches": subject.branches, "living": subject.living,
        "seeds": own._replace(values=[each for each in own.values if mask(each) == each]),
        "seconds": seconds, "seed": seed, "has_hypothesis": has_hypothesis, "output": str(output),
    }  # fmt: skip
    file.write_text(json.dumps(job, default=sorted), encoding="utf-8")
    output.write_bytes(b"")
    sandbox.write(subject.test_file, _STUB.format(str(file)))
    with sandbox.worker(subject.test_file, ["test_search"], subject.path) as worker:
        answer = worker.alone(0, 2 * seconds + 30, explains=True)
        found = [json.loads(each) for each in output.read_bytes().splitlines()]
        if answer.outcome != "passed" and not found:
            last = str(answer.notes or worker.output()).strip().splitlines()[-4:]
            said = " ".join(filter(None, (each.strip(" ^~") for each in last)))
            raise AqeError(f"the search {answer.outcome}: {said[-500:]}")
    return [candidates.of_search(each, subject.own_import, naming) for each in found]


class Bank:
    """What has worked for gaps that were like this one."""

    def __init__(self, db: sqlite3.Connection, text: str) -> None:
        self._db, self._text, own = db, text, words.of(text)
        known = (
            (words.likeness(own, words.of(e.text)), e)
            for e in patterns.select(db, "type = ?", _KIND)
        )
        alike = [
            each
            for likeness, each in known
            if likeness >= _ALIKE and each.successes and each.data["techniques"]
        ]
        self._used = sorted(alike, key=lambda each: -each.quality)[:3]
        self.advice = sorted({name for each in self._used for name in each.data["techniques"]})

    def learn(self, place: str, kept: list[Candidate], was_advised: bool) -> None:
        now, new = time.time(), patterns.new(_KIND, place, self._text, {})
        for each in self._used if was_advised else ():
            patterns.save(
                self._db, each.tried(bool(kept))._replace(uses=each.uses + 1, updated=now)
            )
        own = (patterns.get(self._db, new.id) or new).tried(bool(kept))
        data = {"place": place, "techniques": techniques(kept) or own.data.get("techniques", [])}
        patterns.save(self._db, own._replace(data=data, updated=now))


def by_model(
    models: Models,
    sieve: Sieve,
    prompting: Prompting,
    naming: Naming,
    function: Function,
    bank: Bank,
    rounds: int,
) -> None:
    lines = set(range(function.first, function.last + 1))
    prompt = first = prompting.first(function.name, sieve.missing, sieve.living, bank.advice)
    for _ in range(rounds):
        tried = list(
            candidates.of_reply(models.ask(ADVISED if bank.advice else PLAIN, prompt), naming)
        )
        fallen = sieve.sift(tried)
        if len(fallen) < len(tried) and not sieve.missing & lines:
            return
        prompt = prompting.again(first, function.name, sieve.missing, tried, fallen)
