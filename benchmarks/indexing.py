"""Build, open and search BM25 at scale, beside PISA and Lucene.

    python benchmarks/indexing.py                                  # 5 million passages, with the peers
    python benchmarks/indexing.py --passages 21000000 --no-peers   # needs 55 GB of disk

The indexes stay in the cache, so a second run only searches. Every side has all the cores, k1 = 0.9 and b = 0.4.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

from harness import question_mix, report, seconds, timed_process
from recombined import write_recombined

import searchgym
from searchgym.indexes.folder import K1, B
from searchgym.indexes.store import PassageStore
from searchgym.support.files import cache_folder

K = 3
ROUNDS = 3
QUERIES = 1_000  # in each round
CHECKED = 50
FIRST_HIT = "import searchgym, sys; assert searchgym.open_index(sys.argv[1]).search(['the mouth of the Tagus'])[0]"

Search = Callable[[list[str]], list[list[str]]]  # from queries to their passages' ids


def build(folder: Path, count: int, backend: str) -> None:
    """By the command, from a file of JSON lines. Its time and memory are kept beside the index."""
    index = folder / backend
    record = folder / f"{backend}.json"
    if not record.exists():
        corpus = folder / "corpus.jsonl"
        # Not in this process, since a child's peak memory starts from its parent's.
        timed_process(__file__, f"--passages={count}", f"--write={corpus}")
        taken = timed_process("-m", "searchgym", "index", "build", corpus, "--out", index, "--backend", backend)
        record.write_text(json.dumps(taken))
        corpus.unlink()
    taken, peak = json.loads(record.read_text())
    size = sum(file.stat().st_size for file in index.iterdir()) / 2**30
    report(f"Building {backend}, {count:,} passages ({size:.1f} GiB on disk)", taken, "s", peak=peak)


def open_pisa(folder: Path) -> dict[str, Search]:
    """Its three ways of pruning, each with and without scores worked out beforehand. It returns no text."""
    import pandas
    from pyterrier_pisa import PisaIndex

    index = PisaIndex(str(folder / "pisa"), "text", stops="lucene", threads=os.cpu_count())
    if not index.built():
        index.index({"docno": p.id, "text": f"{p.title} {p.text}"} for p in PassageStore(folder / "bm25"))

    def search(retriever, queries: list[str]) -> list[list[str]]:
        found = retriever(pandas.DataFrame({"qid": map(str, range(len(queries))), "query": queries}))
        ids = [[] for _ in queries]
        for number, passage_id in zip(found["qid"], found["docno"], strict=True):
            ids[int(number)].append(passage_id)
        return ids

    return {
        f"PISA, {algorithm}{', quantised' * is_quantised}": partial(
            search, index.bm25(K1, B, K, query_algorithm=algorithm, precompute_impact=is_quantised)
        )
        for algorithm in ("maxscore", "block_max_maxscore", "block_max_wand")
        for is_quantised in (False, True)
    }


def ids_from(index) -> Search:
    return lambda queries: [[hit.id for hit in hits] for hits in index.search(queries, K)]


def check_exactness(index, queries: list[str]) -> None:
    terms = [index.term_ids(query) for query in queries]
    if index._best_compiled(terms, K) != index._best_in_numpy(terms, K):
        sys.exit("The search that skips postings found other passages than the one that adds up them all.")


def time_searches(folder: Path, count: int, with_peers: bool) -> None:
    index = searchgym.open_index(folder / "bm25", cache_size=0)
    sides = {"searchgym": ids_from(index)}
    if with_peers:
        sides |= open_pisa(folder) | {"Lucene": ids_from(searchgym.open_index(folder / "lucene", cache_size=0))}
    questions = question_mix(6)
    queries = [question.text for question in questions]
    check_exactness(index, queries[-CHECKED:])
    for name, search in sides.items():  # also fills the page cache, and lets Java compile its hot code
        found = zip(questions[-QUERIES:], search(queries[-QUERIES:]), strict=True)
        recall = fmean(len({*ids} & {*q.supporting_ids}) / len({*q.supporting_ids}) for q, ids in found)
        print(f"{name}: recall@{K} is {recall:.3f}", file=sys.stderr)
    taken = dict.fromkeys(sides, 0.0)
    for start in range(0, ROUNDS * QUERIES, QUERIES):  # in turns, so that a slow spell falls on every side
        for name, search in sides.items():
            taken[name] += seconds(partial(search, queries[start : start + QUERIES]), 1)
    rates = {name: ROUNDS * QUERIES / total for name, total in taken.items()}
    ours = rates.pop("searchgym")
    for peer, theirs in rates.items() or [("", None)]:
        report(f"Searching {count:,} passages", ours, "queries/s", peer, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--passages", type=int, default=5_000_000)
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--write", type=Path, metavar="FILE", help="only write the corpus")
    options = parser.parse_args()
    count = options.passages
    if options.write:
        write_recombined(options.write, count)
        return
    folder = cache_folder() / "benchmarks" / f"recombined-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    for backend in ("bm25", "lucene") if options.peers else ("bm25",):
        build(folder, count, backend)
    _, (opened, peak), _ = sorted(timed_process("-c", FIRST_HIT, folder / "bm25") for _ in range(3))
    report(f"Process start to first hit, {count:,} passages", opened, "s", peak=peak)
    time_searches(folder, count, options.peers)


if __name__ == "__main__":
    main()
