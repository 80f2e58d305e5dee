"""Finds the nearest vectors. Each index is only a copy of what the store holds."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pytest_aqe.bank import words
from pytest_aqe.errors import needs_extra

Embedding = Callable[[Sequence[str]], Any]
# Up to here, comparing with every vector is as quick as a graph, and exact.
GRAPH_FROM = 30_000
_LINKS, _EFFORT_TO_BUILD, _EFFORT_TO_SEARCH, _BATCH = 12, 100, 400, 20_000


def by_words(texts: Sequence[str]) -> Any:
    return _unpacked([words.vector(each) for each in texts])


def _unpacked(vectors: Sequence[bytes]) -> Any:
    return np.frombuffer(b"".join(vectors), "<f2").reshape(-1, words.SIZE).astype(np.float32)


def by_minilm() -> Embedding:
    """all-MiniLM-L6-v2. Its first use downloads it from Hugging Face."""
    with needs_extra("minilm"):
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))

    def embed(texts: Sequence[str]) -> Any:
        found = [np.empty((0, 384), np.float32)]
        for start in range(0, len(texts), 64):
            encoded = tokenizer.encode_batch(list(texts[start : start + 64]))
            ids = np.array([each.ids for each in encoded])  # its file pads each with 0 to 128
            ids = ids[:, : (ids > 0).sum(axis=1).max()]
            mask = (ids > 0).astype(ids.dtype)
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
            sums = (session.run(None, given)[0] * mask[..., None]).sum(axis=1)
            found.append((sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32))
        return np.vstack(found)

    return embed


def nearest(vectors: Any, query: Any, count: int) -> Any:
    """Their places, the nearest first."""
    scores = vectors @ query
    best = (
        np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    )
    return best[np.argsort(-scores[best])]


class Index:
    """Of the patterns, by their rows. It may name rows that have since been removed."""

    def __init__(self, db: sqlite3.Connection, folder: Path, embed: Embedding = by_words) -> None:
        self._db, self._embed = db, embed
        total, last = db.execute("SELECT count(*), coalesce(max(row), 0) FROM patterns").fetchone()
        self._graph: Any = None
        if total >= GRAPH_FROM and find_spec("hnswlib"):
            self._load_graph(folder / f"index-{embed.__name__}.hnsw", total, last)
        else:
            self._rows, self._vectors = self._read(0, total)

    def _read(self, after: int, most: int) -> tuple[Any, Any]:
        column = "vector" if self._embed is by_words else "text"
        query = f"SELECT row, {column} FROM patterns WHERE row > ? ORDER BY row LIMIT ?"
        found = self._db.execute(query, (after, most)).fetchall()
        own = [each for _, each in found]
        return np.array([row for row, _ in found], int), _unpacked(
            own
        ) if column == "vector" else self._embed(own)

    def _load_graph(self, file: Path, total: int, last: int) -> None:
        import hnswlib

        size, done = self._embed([""]).shape[1], 0
        graph = hnswlib.Index("ip", size)
        with suppress(RuntimeError):  # it is not there, or is damaged
            graph.load_index(str(file))
            done = (
                int(file.with_suffix(".last").read_text())
                if file.with_suffix(".last").exists()
                else 0
            )
        # It must be of this store, and not mostly of what has been removed.
        rows, vectors = self._read(done - 1, 1)
        is_ours = 0 < done <= last and (
            rows[0] != done or np.allclose(graph.get_items([done]), vectors)
        )
        if not is_ours or graph.element_count > 2 * total:
            graph, done = hnswlib.Index("ip", size), 0
            graph.init_index(total, _LINKS, _EFFORT_TO_BUILD)
        if done < last:
            new = self._db.execute(
                "SELECT count(*) FROM patterns WHERE row > ?", (done,)
            ).fetchone()[0]
            graph.resize_index(graph.element_count + new)
            while done < last:
                rows, vectors = self._read(done, _BATCH)
                graph.add_items(vectors, rows)
                done = int(rows[-1])
            graph.save_index(draft := f"{file}.{os.getpid()}")
            os.replace(draft, file)
            file.with_suffix(".last").write_text(str(done))
        graph.set_ef(_EFFORT_TO_SEARCH)
        self._graph = graph

    def search(self, text: str, count: int) -> list[int]:
        query = self._embed([text])[0]
        if self._graph is None:
            return list(self._rows[nearest(self._vectors, query, count)].tolist())
        return list(
            self._graph.knn_query(query, min(count, self._graph.element_count), 1)[0][0].tolist()
        )
