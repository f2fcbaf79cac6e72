"""Dense retrieval. A folder has Pyserini's FAISS layout (`index` and `docid`), and the passages beside it."""

import random
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from searchgym.core.errors import InputError, require_choice
from searchgym.core.records import Hit
from searchgym.indexes import vectors
from searchgym.indexes.encoder import E5_BY_WIDTH, Encoder, Vectors, encode_shard, saved_chunks
from searchgym.indexes.folder import StoredIndex, work_folder
from searchgym.indexes.retriever import DEFAULT_CACHE_SIZE
from searchgym.indexes.store import PassageStore
from searchgym.support.files import fingerprint
from searchgym.support.launch import leave_group_at_exit, world_size

LAYOUTS = ("auto", "flat", "compressed")
_CALIBRATION_QUERIES = 1_000


class DenseIndex(StoredIndex):
    def __init__(self, folder: Path, cache_size: int = DEFAULT_CACHE_SIZE) -> None:
        super().__init__(folder, cache_size)
        parameters = self.manifest["parameters"]
        self.encoder = Encoder(**{field.name: parameters[field.name] for field in fields(Encoder)})
        is_flat = parameters["layout"] == "flat"
        self.stored = (
            vectors.FlatVectors(folder) if is_flat else vectors.CompressedVectors(folder, parameters["probes"])
        )
        self._nearest = self.stored.search

    def _retrieve(self, queries: list[str], k: int) -> list[list[Hit]]:
        scores, rows = self._nearest(self.encoder.queries(queries), min(k, len(self.store)))
        return [
            [self.store.hit(row, score) for row, score in zip(own, values, strict=True) if row >= 0]
            for own, values in zip(rows.tolist(), scores.tolist(), strict=True)
        ]

    @staticmethod
    def write(folder: Path, store: PassageStore, **options: Any) -> dict[str, Any]:
        """Options: `layout`, `dtype`, the fields of `Encoder`, and `source`, a FAISS file to take the vectors from."""
        layout = options.pop("layout", "auto")
        dtype = options.pop("dtype", "auto")
        source = options.pop("source", None)
        require_choice("layout", layout, LAYOUTS)
        require_choice("dtype", dtype, ("auto", "float32", "bfloat16", "float16"))
        existing = vectors.read_faiss(source) if source else None
        encoder = Encoder.choose(
            **({"encoder": E5_BY_WIDTH[existing.d]} if existing and existing.d in E5_BY_WIDTH else {}) | options
        )
        count = len(store)
        width = encoder.queries(["any text"]).shape[1]
        if layout == "auto":
            layout = "compressed" if 4 * count * width >= vectors.COMPRESS_FROM_BYTES else "flat"
        if layout == "flat":
            vectors.require_room_for_flat(4 * count * width)
        if existing:
            _check_vectors(existing, source, store, encoder)
            chunks: vectors.Chunks = partial(vectors.chunks_of, existing)
        else:
            job = (
                encoder,
                folder,
                work_folder(folder) / fingerprint([asdict(encoder), dtype, fingerprint(store)]),
                dtype,
            )
            encode_together(job)
            chunks = partial(saved_chunks, job[2], count)

        with (folder / "docid").open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(" ".join(passage.id.splitlines()) + "\n" for passage in store)
        if layout == "compressed":
            return asdict(encoder) | vectors.write_compressed(
                folder, chunks, count, width, sample_queries(store, encoder), encoder.normalize
            )
        if existing:
            (folder / vectors.FAISS_FILE).symlink_to(source.resolve())  # it may be tens of gigabytes
        return asdict(encoder) | ({"layout": "flat"} if existing else vectors.write_flat(folder, chunks, count, width))


class GpuDenseIndex(DenseIndex):
    def __init__(self, folder: Path, cache_size: int = DEFAULT_CACHE_SIZE) -> None:
        from searchgym.indexes.gpu_vectors import GpuVectors

        super().__init__(folder, cache_size)
        self._nearest = GpuVectors(self.stored).search

    @property
    def fingerprint(self) -> str:
        """Exact search finds some hits that a compressed index misses."""
        is_flat = isinstance(self.stored, vectors.FlatVectors)
        return super().fingerprint + ("" if is_flat else ":exact")


def encode_together(job: tuple[Encoder, Path, Path, str] | None) -> None:
    """Under `accelerate launch` the first process brings the job, and each encodes its share onto the shared disk."""
    rank = 0
    processes = world_size()
    state = None
    if processes > 1:
        from datetime import timedelta

        import torch
        from accelerate import PartialState
        from accelerate.utils import broadcast_object_list

        on_gpu = torch.cuda.is_available()
        state = PartialState(cpu=not on_gpu, backend="nccl" if on_gpu else "gloo", timeout=timedelta(hours=12))
        leave_group_at_exit()
        # The model itself is not sent.
        (job,) = broadcast_object_list([job and (replace(job[0]), *job[1:])])
        rank = state.process_index
    assert job is not None
    encoder, folder, chunks, dtype = job
    encode_shard(encoder, PassageStore(folder), chunks, dtype, rank, processes)
    if state:
        state.wait_for_everyone()


def sample_queries(store: PassageStore, encoder: Encoder) -> Vectors:
    """Short stretches of random passages, which stand in for real queries."""
    rng = random.Random(0)
    queries = []
    for passage in (store[rng.randrange(len(store))] for _ in range(_CALIBRATION_QUERIES)):
        words = passage.text.split()
        start = rng.randrange(max(1, len(words) - 8))
        queries.append(" ".join([passage.title, *words[start : start + 8]])[:200])
    return encoder.queries(queries)


def _check_vectors(index: Any, source: Path, store: PassageStore, encoder: Encoder) -> None:
    """Another encoder or corpus would give hits that look fine and are wrong, so some passages are encoded again."""
    if index.ntotal != len(store):
        raise InputError(f"{source} has {index.ntotal:,} vectors, and the corpus has {len(store):,} passages")
    rows = np.unique(np.linspace(0, len(store) - 1, 16).astype(int)).tolist()
    ours = encoder.passages([store[row] for row in rows])
    try:
        theirs = np.stack([index.reconstruct(row) for row in rows])
    except RuntimeError:
        raise InputError(f"{source} does not keep its vectors; give a flat or HNSW index") from None
    if ours.shape == theirs.shape:
        cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
        if np.median(cosines) > 0.92:
            return
    raise InputError(
        f"the vectors in {source} are not those that {encoder.encoder} gives; check --encoder and --corpus"
    )
