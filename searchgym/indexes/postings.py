"""Write BM25's postings for a corpus of any size, by sorting on disk.

The passages are taken in runs, and each run's postings are sorted by term and put in a file. The runs are then merged,
one band of terms at a time. Memory holds one run or one band, and a number for each passage and each term.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from searchgym.indexes.folder import K1, B
from searchgym.indexes.store import array_writer, load_array
from searchgym.support.progress import tracked

Array = NDArray[Any]

_RUN_TERMS = 2**22
_BAND_POSTINGS = 2**22
_ID_BYTES = 4


def write_postings(folder: Path, passages: Iterable[bytes]) -> None:
    """`passages` are their term ids, as 32-bit integers. The ids count up from 0, with none left out."""
    with TemporaryDirectory(dir=folder) as scratch:
        runs = _Runs(Path(scratch))
        for batch in _batches(passages):
            runs.add(batch)
        _merge(runs, folder)


def _batches(passages: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch = []
    size = 0
    for passage in passages:
        batch.append(passage)
        size += len(passage) // _ID_BYTES + 1
        if size >= _RUN_TERMS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class _Runs:
    """Each file has three rows: the terms, the passages' rows, and how often the one is in the other."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[Path] = []
        self.lengths: list[Array] = []  # of the passages, run by run
        self.frequencies = np.zeros(0, np.int64)  # how many passages hold each term

    def add(self, passages: list[bytes]) -> None:
        first_row = sum(map(len, self.lengths))
        lengths = np.fromiter(map(len, passages), np.int32) // _ID_BYTES
        self.lengths.append(lengths)
        keys = np.frombuffer(b"".join(passages), np.int32).astype(np.int64) << 32
        keys |= np.arange(first_row, first_row + len(passages)).repeat(lengths)
        keys, counts = np.unique(keys, return_counts=True)
        terms = keys >> 32
        frequencies = np.bincount(terms, minlength=len(self.frequencies))
        frequencies[: len(self.frequencies)] += self.frequencies
        self.frequencies = frequencies
        self._files.append(self._folder / f"{len(self._files)}.npy")
        np.save(self._files[-1], np.array([terms, keys & 0xFFFFFFFF, counts], np.int32))

    def band(self, first_term: int, end_term: int) -> Array:
        """The postings of these terms, in order of term and then of row."""
        parts = []
        for file in self._files:
            run = load_array(file)
            start, end = run[0].searchsorted(np.array([first_term, end_term], np.int32))
            parts.append(run[:, start:end].copy())  # lets go of the mapping, and so of its pages
        postings = np.concatenate(parts, 1)
        in_order: Array = postings.take(postings[0].argsort(kind="stable"), 1)
        return in_order


def _merge(runs: _Runs, folder: Path) -> None:
    """The weights are Lucene's, with each passage's exact length."""
    lengths = np.concatenate(runs.lengths)
    mean_length = lengths.mean()
    frequencies = runs.frequencies
    rarities = np.log(1 + (len(lengths) - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)
    starts = np.concatenate([[0], frequencies.cumsum()])
    ceilings = np.zeros(len(frequencies), np.float32)
    edges = np.union1d(starts.searchsorted(np.arange(0, starts[-1], _BAND_POSTINGS)), [len(frequencies)])
    with (
        array_writer(folder / "bm25.weights.npy", np.float32) as write_weights,
        array_writer(folder / "bm25.rows.npy", np.int32) as write_rows,
    ):
        for first, end in tracked(pairwise(edges.tolist()), "Merging", len(edges) - 1):
            terms, rows, counts = runs.band(first, end)
            saturation = counts / (K1 * (1 - B + B * lengths[rows] / mean_length) + counts)
            weights = (rarities[terms] * saturation).astype(np.float32)
            ceilings[first:end] = np.maximum.reduceat(weights, starts[first:end] - starts[first])
            write_weights(weights)
            write_rows(rows)
    np.save(folder / "bm25.starts.npy", starts)
    np.save(folder / "bm25.ceilings.npy", ceilings)
