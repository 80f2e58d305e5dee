"""Finds code and tests by their names and docstrings, with the bank's embeddings."""

import sqlite3
from collections import Counter
from collections.abc import Callable
from heapq import nlargest
from math import log, sqrt

from pytest_aqe.bank import words
from pytest_aqe.codegraph.graph import Graph, Node
from pytest_aqe.errors import needs_extra
from pytest_aqe.store import database


def _title(node: Node) -> str:
    return node.own.name or node.path.removesuffix(".py")


class ByWords:
    """Compares exactly, as the bank's short vectors lose a query of two words among thousands."""

    def __init__(self, graph: Graph) -> None:
        self._entries = {
            name: (own, own | words.stems(f"{node.own.summary} {node.path}"))
            for name, node in graph.nodes.items()
            for own in [words.stems(_title(node))]
        }
        self._spread = Counter(word for _, each in self._entries.values() for word in each)

    def __call__(self, text: str) -> dict[str, float]:
        """Rare words count most, and most of all in a name."""
        total, asked = len(self._entries), words.stems(text)
        weights = {word: log(1 + total / (1 + self._spread[word])) for word in asked}
        whole = sum(weights.values())
        return {
            name: sum(weights[w] * (1 if w in own else 0.6) for w in shared)
            / whole
            / sqrt(1 + len(own - asked) / 8)
            for name, (own, everything) in self._entries.items()
            if (shared := asked & everything)
        }


def by_minilm(
    db: sqlite3.Connection, graph: Graph, text: str, progress: Callable[[str], None]
) -> dict[str, float]:
    with needs_extra("minilm"):
        import numpy as np

        from pytest_aqe.bank import index

    embed, names, rows = index.by_minilm(), list[str](), []
    stored = db.execute("SELECT path, vectors FROM files ORDER BY path").fetchall()
    for done, (path, packed) in enumerate(stored):
        nodes = [Node(path, each) for each in graph.files[path].definitions]
        if packed is None:
            texts = [f"{_title(each).replace('_', ' ')}: {each.own.summary}" for each in nodes]
            packed = embed(texts).astype("<f2").tobytes()
            with database.transaction(db):
                db.execute("UPDATE files SET vectors = ? WHERE path = ?", (packed, path))
            if not done % 50:
                progress(f"embedding file {done + 1:,} of {len(stored):,}")
        names += (each.id for each in nodes)
        rows.append(np.frombuffer(packed, "<f2").reshape(len(nodes), -1))
    if not names:
        return {}
    vectors, query = np.vstack(rows).astype(np.float32), embed([text])[0]
    return {
        names[each]: float(vectors[each] @ query) for each in index.nearest(vectors, query, 1000)
    }


def best(scores: dict[str, float], limit: int) -> list[str]:
    return nlargest(limit, scores, key=scores.__getitem__)
