"""The compressed dense index beside FAISS's flat, IVF and HNSW indexes, on real E5 vectors and on a million like them.

The indexes stay in the cache, so a second run only searches.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import faiss
import numpy as np
import psutil
from harness import built_index, question_mix, report, seconds

import searchgym
from searchgym.core.records import Passage
from searchgym.indexes import vectors
from searchgym.indexes.dense import sample_queries
from searchgym.indexes.store import PassageStore
from searchgym.support.files import cache_folder, staged_folder, write_json

ENCODER = "intfloat/e5-small-v2"
PASSAGES = 12_288
WORDS = 24  # of each passage. Whole ones would take four times as long to encode
MILLION = 1_000_000
CHUNK = 20_000
BATCH = 256
STOCK = {"flat": "Flat", "ivf": "IVF1000,Flat", "hnsw": "HNSW32"}
WANTED = 0.95  # of flat's top 3
MOST_EFFORT = 1_000


def real_index(dtype: str) -> Path:
    """The supporting passages of 2,000 questions, among others taken at random."""
    folder = cache_folder() / "benchmarks" / f"dense-{PASSAGES}-{WORDS}"
    if not folder.exists():
        wanted = {id_ for question in question_mix()[:2000] for id_ in question.supporting_ids}
        passages = list(PassageStore(built_index("bm25")))
        random.Random(0).shuffle(passages)
        passages.sort(key=lambda passage: passage.id not in wanted)
        openings = [Passage(p.id, p.title, " ".join(p.text.split()[:WORDS])) for p in passages[:PASSAGES]]
        searchgym.build_index(openings, folder, "dense", encoder=ENCODER, dtype=dtype)
    return folder


def agreement(ours: np.ndarray, exact: np.ndarray) -> float:
    return float((ours[:, :, None] == exact[:, None, :]).any(1).mean())


def spread_like(real: np.ndarray) -> vectors.Chunks:
    """They have the mean and covariance of the real ones, and fall into clusters.

    Each is made from a real vector, and is as like the others made from it as real vectors are like their nearest.
    """
    mean = real.mean(0)
    centred = real - mean
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    likeness = faiss.knn(directions, directions, 2, faiss.METRIC_INNER_PRODUCT)[0][:, 1].mean()

    def chunks():
        rng = np.random.default_rng(0)
        for _ in range(MILLION // CHUNK):
            base, first, second = (centred[rng.integers(len(real), size=CHUNK)] for _ in range(3))
            made = mean + np.sqrt(likeness) * base + np.sqrt((1 - likeness) / 2) * (first - second)
            yield made / np.linalg.norm(made, axis=1, keepdims=True)

    return chunks


def build_million(flat, queries: np.ndarray) -> Path:
    folder = flat.folder.with_name(f"{flat.folder.name}-million")
    real = flat.stored.read(np.arange(PASSAGES))
    chunks = spread_like(real)
    width = real.shape[1]
    for name in ("compressed", *STOCK):
        if (folder / name).exists():
            continue
        with staged_folder(folder / name) as staging:
            if name == "compressed":
                samples = sample_queries(flat.store, flat.encoder)
                chosen = vectors.write_compressed(staging, chunks, MILLION, width, samples, normalized=True)
                write_json(staging / "chosen.json", chosen)
                continue
            index = faiss.index_factory(width, STOCK[name], faiss.METRIC_INNER_PRODUCT)
            index.train(np.concatenate(list(islice(chunks(), 4))))
            for chunk in chunks():
                index.add(chunk)
            faiss.write_index(index, str(staging / "index"))
            if name == "flat":
                np.savez(folder / "queries.npz", queries=queries, exact=index.search(queries, 3)[1])
    return folder


def set_effort(index, effort: int) -> None:
    if isinstance(index, vectors.CompressedVectors):
        index.probes = effort
    elif not isinstance(index, faiss.IndexFlat):
        knob = "efSearch" if isinstance(index, faiss.IndexHNSW) else "nprobe"
        faiss.ParameterSpace().set_index_parameter(index, knob, effort)


def least_effort(index, queries: np.ndarray, exact: np.ndarray) -> int:
    """To within a twentieth, the fewest lists or graph nodes to visit for `WANTED` of the exact hits."""
    too_little, enough = 1, MOST_EFFORT
    while enough > 1.05 * too_little + 1:
        set_effort(index, effort := round((too_little * enough) ** 0.5))
        if agreement(index.search(queries, 3)[1], exact) >= WANTED:
            enough = effort
        else:
            too_little = effort
    return enough


def time_search(folder: Path, effort: int | None) -> dict:
    """FAISS's own are read into memory, as the field's servers read them."""
    saved = np.load(folder.parent / "queries.npz")
    queries, exact = saved["queries"], saved["exact"]
    before = psutil.Process().memory_info().rss
    is_ours = folder.name == "compressed"
    index = vectors.CompressedVectors(folder, 1) if is_ours else faiss.read_index(str(folder / "index"))
    set_effort(index, effort := effort or least_effort(index, queries[-BATCH:], exact[-BATCH:]))
    batches = np.split(queries[: 4 * BATCH], 4)
    found = []

    def rate() -> float:
        start = time.perf_counter()
        found[:] = [index.search(batch, 3)[1] for batch in batches]
        return len(batches) * BATCH / (time.perf_counter() - start)

    figures = {}
    if is_ours:
        drop_from_page_cache(folder / "vectors.f16")
        figures["cold"] = rate()
    figures["batched"] = rate()
    return figures | {
        "single": 20 / seconds(lambda: [index.search(query[None], 3) for query in queries[:20]], 1),
        "agreement": agreement(np.concatenate(found), exact[: len(batches) * BATCH]),
        "effort": effort,
        "memory": (psutil.Process().memory_info().rss - before) / 2**20,
    }


def drop_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_million(folder: Path) -> None:
    def timed(name: str, *effort: int) -> dict:
        command = [sys.executable, __file__, "--time", folder / name, *map(str, effort)]
        figures = json.loads(subprocess.check_output(command))
        print(name, figures, file=sys.stderr)
        return figures

    ours = timed("compressed", json.loads((folder / "compressed/chosen.json").read_text())["probes"])
    peers = {
        "FAISS flat": timed("flat", 1),
        f"FAISS IVF at {WANTED:.0%}": timed("ivf"),
        f"FAISS HNSW at {WANTED:.0%}": timed("hnsw"),
        f"itself at {WANTED:.0%}": timed("compressed"),
    }
    for key, what in {"batched": f"batches of {BATCH}", "single": "one query at a time"}.items():
        for peer, theirs in peers.items():
            report(f"Compressed, a million vectors, {what}", ours[key], "queries/s", peer, theirs[key], ours["memory"])


def time_retrievers(flat, compressed) -> None:
    """From text to passages, as an environment calls them."""
    texts = [question.text for question in question_mix(7)[:256]]
    sparse = searchgym.build_index(flat.folder, compressed.folder.with_name("sparse"))
    hybrid = searchgym.open_index([flat, sparse], cache_size=0)
    encoding = len(texts) / seconds(lambda: flat.encoder.queries(texts))
    for name, index in {"Flat": flat, "Compressed": compressed, "Hybrid": hybrid}.items():
        rate = len(texts) / seconds(lambda index=index: index.search(texts))
        report(f"{name} retriever, {PASSAGES:,} passages", rate, "queries/s", "only encoding the queries", encoding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="auto", help="for encoding the real passages, once")
    parser.add_argument("--build-only", action="store_true")
    parser.add_argument("--time", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        folder, *effort = options.time
        print(json.dumps(time_search(Path(folder), int(effort[0]) if effort else None)))
        return
    flat = searchgym.open_index(real_index(options.dtype), cache_size=0)
    queries = flat.encoder.queries([question.text for question in question_mix()[: 5 * BATCH]])
    million = build_million(flat, queries)
    if options.build_only:
        return
    with tempfile.TemporaryDirectory() as scratch:
        small = searchgym.open_index(searchgym.convert_index(flat.folder, Path(scratch, "small")), cache_size=0)
        share = agreement(small.stored.search(queries, 3)[1], flat.stored.search(queries, 3)[1])
        searched = f"{small.stored.probes} of {small.manifest['parameters']['lists']} lists"
        print(f"{PASSAGES:,} real vectors: {share:.1%} of flat's top 3, searching {searched}", file=sys.stderr)
        time_retrievers(flat, small)
    time_million(million)


if __name__ == "__main__":
    main()
