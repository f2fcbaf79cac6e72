"""Nearest vectors by inner product, on FAISS: exactly, or from a compressed index with rescoring."""

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from searchgym.core.errors import InputError
from searchgym.indexes.encoder import Vectors
from searchgym.support.memory import require_memory
from searchgym.support.progress import tracked

Chunks = Callable[[], Iterable[Vectors]]
Rows = NDArray[np.int64]
Candidates = Callable[[Vectors, int], Rows]
Found = tuple[NDArray[np.float32], Rows]  # scores and rows; a row of -1 is no hit

FAISS_FILE = "index"
_RESCORING_FILE = "vectors.f16"
COMPRESS_FROM_BYTES = 2**30  # of a flat index
MIN_TO_COMPRESS = 1_000
_CANDIDATES = 48  # rescored for each query, at the least
_CALIBRATION_TARGET = 0.975
_READ_AT_ONCE = 32_768

# Below this many numbers in a batch of queries, FAISS compares them one by one and not by a matrix product. Its own
# setting takes in batches of hundreds, which are then ten times slower.
faiss.cvar.distance_compute_blas_threshold = min(faiss.cvar.distance_compute_blas_threshold, 2_048)


def read_faiss(path: Path) -> Any:
    try:
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY)
    except RuntimeError as error:
        raise InputError(f"{path} is not a whole FAISS index ({str(error).rpartition(': ')[2].strip()})") from None


def chunks_of(index: Any) -> Iterator[Vectors]:
    return (
        index.reconstruct_n(start, min(_READ_AT_ONCE, index.ntotal - start))
        for start in range(0, index.ntotal, _READ_AT_ONCE)
    )


def require_room_for_flat(size: float) -> None:
    require_memory(
        size, "a flat index of this size", "use --layout compressed, or `searchgym index convert` on an existing one"
    )


def write_flat(folder: Path, chunks: Chunks, count: int, width: int) -> dict[str, Any]:
    require_room_for_flat(4 * count * width)
    index = faiss.IndexFlatIP(width)
    index.codes.resize(4 * count * width)  # reserves the memory once, where growing would double it
    index.codes.resize(0)
    for vectors in chunks():
        index.add(vectors)
    faiss.write_index(index, str(folder / FAISS_FILE))
    return {"layout": "flat"}


def write_compressed(
    folder: Path, chunks: Chunks, count: int, width: int, queries: Vectors, normalized: bool
) -> dict[str, Any]:
    """Inverted lists of fast-scan codes, four bits for each pair of dimensions, and the vectors themselves in float16.

    The number of lists to search is the least at which `queries` find 97.5% of what exact search finds.
    """
    if count < MIN_TO_COMPRESS:
        raise InputError(f"a compressed index needs {MIN_TO_COMPRESS:,} passages or more; use --layout flat")
    lists = max(1, min(round(math.sqrt(count)), count // 40))
    sample_size = min(count, max(40 * lists, 16_000))
    require_memory(
        2 * count * (width / 4 + 32) + 12 * sample_size * width,
        "building this compressed index",
        "build it on a larger machine",
    )
    exact = faiss.ResultHeap(len(queries), 4, keep_max=True)
    chosen = np.sort(np.random.default_rng(0).choice(count, sample_size, replace=False))
    sample = []
    start = 0
    with (folder / _RESCORING_FILE).open("wb") as file:
        for vectors in tracked(chunks(), "Storing vectors"):
            file.write(vectors.astype(np.float16).tobytes())
            sample.append(vectors[chosen[slice(*chosen.searchsorted([start, start + len(vectors)]))] - start])
            scores, rows = faiss.knn(queries, vectors, 4, faiss.METRIC_INNER_PRODUCT)
            exact.add_result(scores, rows + start)
            start += len(vectors)
    exact.finalize()

    index = _untrained(width, lists, normalized)
    index.train(np.concatenate(sample))
    for vectors in tracked(chunks(), "Compressing"):
        index.add(vectors)
    faiss.write_index(index, str(folder / FAISS_FILE))
    del index

    # A query's best hit is the passage that it was taken from, which is too easy to count.
    searcher = CompressedVectors(folder, 1)
    wanted = exact.I[:, 1:, None]
    while (
        agreement := float((searcher.search(queries, 4)[1][:, None] == wanted).any(2).mean())
    ) < _CALIBRATION_TARGET and searcher.probes < lists:
        searcher.probes = min(lists, math.ceil(searcher.probes * 1.15))
    return {
        "layout": "compressed",
        "lists": lists,
        "probes": searcher.probes,
        "calibration_agreement": round(agreement, 3),
    }


def _untrained(width: int, lists: int, normalized: bool) -> Any:
    pairs = math.ceil(width / 2)
    description = f"RR{2 * pairs},IVF{lists},PQ{pairs}x4fs"  # the random rotation spreads the variance over the pairs
    if normalized:  # between unit vectors, distance ranks as inner product does, and clusters better
        return faiss.index_factory(width, description, faiss.METRIC_L2)
    return faiss.index_factory(width, description + "r", faiss.METRIC_INNER_PRODUCT)  # "r" codes the residuals


def rescored(queries: Vectors, k: int, candidates: Candidates, read: Callable[[Rows], Vectors]) -> Found:
    """The best `k` of a longer list that a rougher search finds, by the stored vectors."""
    rows = candidates(queries, max(_CANDIDATES, 4 * k))
    scores = np.stack([read(own) @ query for own, query in zip(rows.clip(0), queries, strict=True)])
    scores[rows < 0] = -np.inf
    best = np.argsort(-scores, 1, kind="stable")[:, :k]
    return np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1)


class FlatVectors:
    def __init__(self, folder: Path) -> None:
        require_room_for_flat((folder / FAISS_FILE).stat().st_size)
        self.index = read_faiss(folder / FAISS_FILE)

    def search(self, queries: Vectors, k: int) -> Found:
        scores, rows = self.index.search(queries, k)
        return (scores if self.index.metric_type == faiss.METRIC_INNER_PRODUCT else -scores), rows

    def read(self, rows: Rows) -> Vectors:
        found: Vectors = self.index.reconstruct_batch(rows)
        return found

    def chunks(self) -> Iterator[Vectors]:
        return chunks_of(self.index)


class CompressedVectors:
    def __init__(self, folder: Path, probes: int) -> None:
        require_memory((folder / FAISS_FILE).stat().st_size, "this compressed index", "serve it from a larger machine")
        self.probes = probes
        self.index = read_faiss(folder / FAISS_FILE)
        self._file = (folder / _RESCORING_FILE).open("rb", buffering=0)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def search(self, queries: Vectors, k: int) -> Found:
        return rescored(queries, k, self._candidates, self.read)

    def _candidates(self, queries: Vectors, count: int) -> Rows:
        faiss.extract_index_ivf(self.index).nprobe = self.probes
        rows: Rows = self.index.search(queries, count)[1]
        return rows

    def read(self, rows: Rows) -> Vectors:
        """By reads and not a mapping, whose pages would pile up in the process's memory."""
        size = 2 * self.index.d
        descriptor = self._file.fileno()
        offsets = (rows * size).tolist()
        if sys.platform == "linux":
            for offset in offsets:  # the disk then fetches together those that are not in the page cache
                os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_WILLNEED)
        data = b"".join([os.pread(descriptor, size, offset) for offset in offsets])
        return np.frombuffer(data, np.float16).reshape(len(rows), -1).astype(np.float32)

    def chunks(self) -> Iterator[NDArray[np.float16]]:
        size = 2 * self.index.d
        for start in range(0, self.index.ntotal, _READ_AT_ONCE):
            data = bytearray(os.pread(self._file.fileno(), _READ_AT_ONCE * size, start * size))
            yield np.frombuffer(data, np.float16).reshape(-1, self.index.d)
