"""The ReasoningBank: feeding it, searching it, and taking it elsewhere."""

import json
import random
import shutil
import zipfile
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from pytest_aqe import signatures
from pytest_aqe.bank import archive, index, patterns
from pytest_aqe.store import database


@pytest.fixture
def seasoned(shop):
    """A failure has come, and a change to price() has fixed it."""
    shop.commit()
    shop.edit("shop.py", "return count * 3", "return {}[f'rate {count}']")
    assert "seen" not in shop.aqe().output
    assert "seen" not in shop.aqe().output  # it is the same failure still
    shop.git("checkout", ".")
    shop.aqe()
    return shop


def test_a_failure_seen_before_says_what_fixed_it(seasoned):
    seasoned.edit("test_price.py", "price(2) == 6", "price(3) == 9")
    seasoned.edit("shop.py", "return count * 3", "# Lines move.\n    return {}[f'rate {count}']")
    commit = seasoned.git("rev-parse", "HEAD")[:10]
    assert f"fixed then by a change to shop.py::price in {commit}" in seasoned.aqe().output
    seasoned.git("checkout", ".")
    seasoned.aqe()
    (found,) = seasoned.json("brain", "search", "KeyError: 'other' in price")["patterns"]
    assert (found["uses"], found["quality"]) == (1, 0.72)
    assert seasoned.json("brain", "search", "disk is full")["patterns"] == []
    seasoned.edit("shop.py", "return 5", "return {}['fee']")
    assert "seen" not in seasoned.aqe().output


def test_gaps_that_were_closed_and_gaps_like_one(project):
    code = "def load_{0}(path):\n    if not path:\n        raise MissingPath(path)\n"
    closing_test = "import io_a, pytest\ndef test_b(): pytest.raises(OSError, io_a.load_user, 0)"
    project.write(
        {"io_a.py": "MissingPath = OSError\n" + "".join(map(code.format, ("user", "cart", "item")))}
    )
    project.write(
        {"test_a.py": "from io_a import *\ndef test_a(): load_user(1), load_cart(1), load_item(1)"}
    )
    project.aqe()
    project.write({"test_b.py": closing_test})
    project.aqe()
    found = project.json("brain", "search", "--gap=io_a.py:7")
    assert [each["data"]["tests"] for each in found["patterns"]] == [["test_b.py::test_b"]]
    assert [each["place"] for each in found["gaps"]] == ["io_a.py:10"]


def test_a_pattern_rises_falls_and_is_pruned_by_its_outcomes():
    pattern, tiers = patterns.new("failure", "a", "a", {}), []
    for has_helped in [True] * 30 + [False] * 30:
        pattern = pattern.tried(has_helped)._replace(uses=pattern.uses + 1)
        tiers.append(pattern.tier)
    assert list(dict.fromkeys(tiers)) == list(patterns.TIERS)
    assert (tiers.index("working"), tiers[-1]) == (2, "short-term")
    with closing(database.connect_in_memory()) as db:
        for name, trials, successes, updated in (
            ("hopeless", 5, 0, 1e9),
            ("idle", 0, 0, 0),
            ("good", 3, 3, 0),
        ):
            patterns.save(
                db, patterns.Pattern(name, "failure", name, {}, 3, trials, successes, updated)
            )
        patterns.prune(db, 1e9)
        assert [each.id for each in patterns.select(db)] == ["good"]


def test_signatures_ignore_values_and_paths():
    same = [
        "OSError: [Errno 2] /tmp/a1/x.txt at 0x7f3 is 'gone'",
        "OSError: [Errno 13] ./b.csv at 0xa is 'old'",
    ]
    assert len({signatures.of_failure(each, ["  open(path)"]) for each in same}) == 1
    places = (["def a():", " assert x"], ["def a():", " assert y"], ["def b():", " assert x"])
    assert len({signatures.of_failure("assert 1 == 2", each) for each in places}) == 3


def test_a_common_error_from_another_place_is_new(project):
    def said(statement):
        project.write({"test_a.py": "def test_a(): pass"})
        project.aqe()
        project.write({"test_a.py": f"import os\nname = os.name\ndef test_a():\n    {statement}"})
        return project.aqe().output

    assert "seen" not in said("open(name)")
    assert "seen" not in said("os.listdir(name)")
    assert "seen" in said("open(name)")


@pytest.mark.programs
def test_the_graph_follows_the_store_and_can_be_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "GRAPH_FROM", 100)
    draw = random.Random(0)
    texts = [" ".join("".join(draw.choices("abcdef", k=4)) for _ in range(5)) for _ in range(300)]
    with closing(database.connect(tmp_path)) as db:
        for end in (200, 300, 300):
            for text in texts[:end]:
                patterns.save(db, patterns.new("failure", text, text, {}))
            (row,) = index.Index(db, tmp_path).search(texts[end - 1], 1)
            assert next(patterns.select(db, "row = ?", row)).text == texts[end - 1]
            (file,) = tmp_path.glob("*.hnsw")
            file.write_bytes(file.read_bytes()[: None if end == 200 else 99])


def test_quality_scores_say_what_is_not_measured(seasoned):
    best = seasoned.json("brain", "tests", "--best")["tests"]
    own = next(each for each in best if each["id"] == "test_price.py::test_price")
    assert own["parts"]["faults"] > 0 == min(each["parts"]["faults"] for each in best)
    assert own["parts"]["mutants"] is None


def content(file):
    with zipfile.ZipFile(file) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def test_export_and_import_lose_nothing_and_make_no_test_fresh(seasoned):
    first = seasoned.json("brain", "export", "-o", "../a.zip")
    shutil.rmtree(seasoned.root / ".aqe")
    assert seasoned.json("brain", "import", "../a.zip", "--dry-run")["patterns"] == {"added": 1}
    filters = "--min-confidence=0.9", "--domain=failures"
    filtered = seasoned.json("brain", "import", "../a.zip", *filters)
    assert (filtered["patterns"], filtered["tests"]) == ({"filtered out": 1}, 0)
    for strategy, did in {
        "merge": "added",
        "skip": "kept",
        "overwrite": "replaced",
        "higher-confidence-wins": "kept",
    }.items():
        assert seasoned.json("brain", "import", "../a.zip", "--strategy", strategy)["patterns"] == {
            did: 1
        }
    second = seasoned.json("brain", "export", "-o", "../b.zip")
    assert second["lineage"] == [f"{first['id']}@{first['version']}"]
    assert seasoned.json("brain", "info", "../b.zip") == second
    one, other = (content(seasoned.root.with_name(name)) for name in ("a.zip", "b.zip"))
    for name in ("patterns.jsonl", "vectors.f16", "tests.jsonl", "parameters.json"):
        assert one[name] == other[name]
    assert b"rate {count}" not in b"".join(one.values())
    assert len(seasoned.aqe().ran) == 3


def test_signatures_and_tampering(seasoned):
    folder = seasoned.root.parent
    for name in ("mine", "other"):
        key = Ed25519PrivateKey.generate()
        (folder / name).write_bytes(
            key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        )
        (folder / f"{name}.pub").write_bytes(
            key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
        )
    seasoned.json("brain", "export", "-o", "../a.zip")
    seasoned.json("brain", "export", "-o", "../a.zip", "--sign=../mine")
    assert (
        seasoned.json("brain", "verify", "../a.zip", "--trust=../mine.pub")["signer"] == "mine.pub"
    )
    assert (
        "no trusted key"
        in seasoned.json("brain", "verify", "../a.zip", "--trust=../other.pub", codes=(1,))[
            "problem"
        ]
    )

    def refusal(changes, rehash):
        members = content(folder / "a.zip") | changes
        manifest = json.loads(members["manifest.json"])
        manifest["files"] |= {
            name: archive.digest(data) for name, data in changes.items() if rehash
        }
        with zipfile.ZipFile(folder / "b.zip", "w") as file:
            for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
                file.writestr(name, data)
        done = seasoned.cli("brain", "import", "../b.zip")
        assert done.returncode == 2
        return done.stderr

    shutil.rmtree(seasoned.root / ".aqe")
    log = content(folder / "a.zip")["provenance.jsonl"]
    assert "has been changed" in refusal({"patterns.jsonl": b""}, rehash=False)
    assert "breaks at entry 1" in refusal(
        {"provenance.jsonl": log.partition(b"\n")[2]}, rehash=True
    )
    assert "not a count" in refusal({"tests.jsonl": b'["a", "b", -1]'}, rehash=True)
    assert not (seasoned.root / ".aqe").exists()


def test_an_oversized_file_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("manifest.json", b" " * 1001)
    with (
        pytest.raises(archive.BadInput, match="would unpack"),
        archive.opened(tmp_path / "big.zip"),
    ):
        pass
