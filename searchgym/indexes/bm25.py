"""Embedded BM25. Every term's weight in every passage is stored, and a search adds those up."""

import os
from array import array
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from searchgym.core.records import Hit
from searchgym.indexes.folder import K1, B, StoredIndex
from searchgym.indexes.postings import write_postings
from searchgym.indexes.retriever import DEFAULT_CACHE_SIZE
from searchgym.indexes.store import PassageStore, load_array
from searchgym.indexes.tokenizers import NEWEST, TOKENIZERS, TermIds
from searchgym.support.progress import tracked

# Below this, adding up every posting in NumPy is quick, and loading compiled code would cost more than it saves.
COMPILED_FROM_PASSAGES = 20_000

_CORES = min(os.cpu_count() or 1, 16)
_QUERIES_PER_THREAD = 8
_BLOCK_PASSAGES = 2**15  # their totals fit a second-level cache
_PASSAGE_PIECES_REMEMBERED = 2_000_000
_QUERY_PIECES_REMEMBERED = 200_000
_ARRAYS = ("weights", "rows", "starts", "ceilings")


class BM25Index(StoredIndex):
    """The postings of term `t` are `rows[starts[t]:starts[t + 1]]`; its largest weight is `ceilings[t]`."""

    def __init__(self, folder: Path, cache_size: int = DEFAULT_CACHE_SIZE) -> None:
        super().__init__(folder, cache_size)
        terms = msgspec.json.decode((folder / "bm25.terms.json").read_bytes(), type=list[str])
        self._tokenizer = TOKENIZERS[self.manifest["parameters"].get("tokenizer", 1)]
        self._terms = TermIds(self._tokenizer, dict(zip(terms, count())).get, _QUERY_PIECES_REMEMBERED)
        self._arrays: list[NDArray[Any]] = [load_array(folder / f"bm25.{name}.npy") for name in _ARRAYS]
        self._scratch: list[tuple[NDArray[Any], NDArray[Any]]] = []  # one pair for each search under way

    @staticmethod
    def write(folder: Path, store: PassageStore, tokenizer: int = NEWEST, **options: Any) -> dict[str, Any]:
        vocabulary: dict[str, int] = defaultdict(count().__next__)
        terms = TermIds(TOKENIZERS[tokenizer], vocabulary.__getitem__, _PASSAGE_PIECES_REMEMBERED)
        pieces_of = TOKENIZERS[tokenizer].passage_pieces
        passages = tracked(store, "Indexing", len(store))
        write_postings(folder, (terms.of(pieces_of(f"{passage.title}\n{passage.text}")) for passage in passages))
        (folder / "bm25.terms.json").write_bytes(msgspec.json.encode(list(vocabulary)))
        return {"k1": K1, "b": B} | ({"tokenizer": tokenizer} if tokenizer > 1 else {})

    def term_ids(self, query: str) -> list[int]:
        return array("i", self._terms.of(self._tokenizer.query_pieces(query))).tolist()

    def _retrieve(self, queries: list[str], k: int) -> list[list[Hit]]:
        term_lists = [self.term_ids(query) for query in queries]
        k = min(k, len(self.store))
        best = self._best_compiled if len(self.store) >= COMPILED_FROM_PASSAGES else self._best_in_numpy
        hit = self.store.hit
        return [
            [hit(row, score) for row, score in zip(rows, scores, strict=True) if score > 0]
            for rows, scores in zip(*best(term_lists, k), strict=True)
        ]

    def _best_in_numpy(self, term_lists: list[list[int]], k: int) -> tuple[list[list[int]], list[list[float]]]:
        weights, rows, starts, _ = self._arrays
        best_rows = []
        best_scores = []
        for terms in term_lists:
            spans = [slice(starts[term], starts[term + 1]) for term in terms] or [slice(0)]
            matched = np.concatenate([rows[span] for span in spans])
            totals = np.bincount(matched, np.concatenate([weights[span] for span in spans]), minlength=k)
            # A passage is in `matched` once for each term at most, so this many entries hold k different ones.
            enough = k * len(spans)
            cut = np.partition(totals[matched], -enough)[-enough] if len(matched) > enough else np.finfo(float).tiny
            close = np.flatnonzero(totals >= cut)
            top = close[np.argsort(-totals[close], kind="stable")[:k]]
            best_rows.append(top.tolist())
            best_scores.append(totals[top].tolist())
        return best_rows, best_scores

    def _best_compiled(self, term_lists: list[list[int]], k: int) -> tuple[list[list[int]], list[list[float]]]:
        from searchgym.indexes.maxscore import best_passages

        rows = np.zeros((len(term_lists), k), np.int32)
        scores = np.zeros((len(term_lists), k))

        def search(part: slice) -> None:
            terms = np.array([term for terms in term_lists[part] for term in (*terms, -1)], np.int64)
            try:
                scratch = self._scratch.pop()
            except IndexError:
                scratch = np.zeros(_BLOCK_PASSAGES), np.zeros(_BLOCK_PASSAGES + 1, np.uint32)
            best_passages(*self._arrays, len(self.store), terms, *scratch, rows[part], scores[part])
            self._scratch.append(scratch)

        size = max(_QUERIES_PER_THREAD, -(-len(term_lists) // _CORES))
        first, *others = [slice(start, start + size) for start in range(0, len(term_lists), size)]
        jobs = [_threads(os.getpid()).submit(search, part) for part in others]
        search(first)
        for job in jobs:
            job.result()
        return rows.tolist(), scores.tolist()


@cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_CORES)
