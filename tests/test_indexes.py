import json
import math
import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import bm25s
import numpy as np
import pytest
from conftest import PASSAGES, run_python, write_corpus

from searchgym import InputError, build_index, load_questions, open_index
from searchgym.core.records import Passage
from searchgym.data import atlas
from searchgym.indexes import bm25, postings
from searchgym.indexes.folder import MANIFEST


def test_bm25_scores_follow_the_formula(tmp_path):
    texts = ["red red fox", "red hen", "blue hen sits on the eggs"]
    folder = build_index([Passage(str(n), "", text) for n, text in enumerate(texts)], tmp_path / "index")

    def weight(df, tf, length):
        return math.log(1 + (3 - df + 0.5) / (df + 0.5)) * tf / (tf + 0.9 * (0.6 + 0.4 * length / 3))

    (hits,) = open_index(folder).search(["Reds and the fox"], 3)
    assert [hit.id for hit in hits] == ["0", "1"]
    assert [hit.score for hit in hits] == pytest.approx([weight(2, 2, 3) + weight(1, 1, 3), weight(2, 1, 2)])


@pytest.mark.parametrize(("run", "band"), [(1, 1), (300, 70), (2**22, 2**22)])
def test_postings_sorted_on_disk_equal_those_of_bm25s(tmp_path, monkeypatch, run, band):
    monkeypatch.setattr(postings, "_RUN_TERMS", run)
    monkeypatch.setattr(postings, "_BAND_POSTINGS", band)
    rng = np.random.default_rng(0)
    passages = [[], list(range(40)), *(rng.zipf(1.4, rng.integers(30)).clip(max=39).tolist() for _ in range(120)), []]
    postings.write_postings(tmp_path, (np.array(terms, np.int32).tobytes() for terms in passages))
    expected = bm25s.BM25(k1=0.9, b=0.4).build_index_from_ids(list(range(40)), passages, show_progress=False)
    weights, rows, starts, ceilings = (np.load(tmp_path / f"bm25.{name}.npy") for name in bm25._ARRAYS)
    assert weights.tolist() == expected["data"].tolist()
    assert rows.tolist() == expected["indices"].tolist()
    assert starts.tolist() == expected["indptr"].tolist()
    assert ceilings.tolist() == [part.max() for part in np.split(weights, starts[1:-1])]
    assert len(list(tmp_path.iterdir())) == 4


def test_building_keeps_little_in_memory_for_each_passage(tmp_path, monkeypatch):
    monkeypatch.setattr(postings, "_RUN_TERMS", 50_000)
    monkeypatch.setattr(postings, "_BAND_POSTINGS", 50_000)
    text = " ".join(f"word{number}" for number in range(60))

    def peak_bytes(count):
        tracemalloc.start()
        build_index((Passage(str(row), "", text) for row in range(count)), tmp_path / str(count))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    assert peak_bytes(20_000) - peak_bytes(10_000) < 100 * 10_000


@pytest.mark.parametrize("k", [1, 3, 50])
@pytest.mark.parametrize("block", [97, 2**16])
def test_the_compiled_search_equals_the_plain_one(monkeypatch, k, block):
    rng = random.Random(k)
    words = [word for passage in atlas.passages()[:300] for word in passage.text.split()]
    queries = [" ".join(rng.choices(words, k=rng.randint(1, 12))) for _ in range(300)] + ["zzz", "the"]
    index = open_index("atlas", cache_size=0)
    plain = index.search(queries, k)
    monkeypatch.setattr(bm25, "COMPILED_FROM_PASSAGES", 0)
    monkeypatch.setattr(bm25, "_BLOCK_PASSAGES", block)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: index.search(queries, k), range(3))) == [plain] * 3


# Lucene runs in processes of its own: once Java has started, this one could not fork for other tests.
ODD_QUERIES = """
import json, sys, searchgym
index = searchgym.open_index(searchgym.build_index({corpus!r}, {out!r}, {backend!r}))
queries = ["rivers' mouths", "", "  ", "the of", "zzzz", "\\ud800", "Douro \\ud800 \\x00", "Douro " + "x" * 10**7,
           "Douro " + " ".join(f"w{{n}}" for n in range(5000)), "title:(Douro AND", "東京"]
batch = index.search(queries, 1)
assert batch == [searchgym.open_index({out!r}).search([query], 1)[0] for query in queries]
print(json.dumps([[(hit.id, hit.title, hit.text) for hit in hits] for hits in batch]))
"""


@pytest.mark.parametrize("backend", ["bm25", "lucene"])
def test_odd_queries(backend, corpus, tmp_path):
    bare = {name: value for name, value in os.environ.items() if name not in ("JAVA_HOME", "OPENAI_API_KEY")}
    result = run_python(
        ODD_QUERIES.format(corpus=str(corpus), out=str(tmp_path / "ix"), backend=backend), env=bare | {"PATH": ""}
    )
    assert result.stderr == ""
    tagus, douro, tokyo = ([list(PASSAGES[n])] for n in (0, 1, 4))
    assert json.loads(result.stdout) == [tagus, [], [], [], [], [], douro, douro, douro, douro, tokyo]


def test_an_index_that_pyserini_built_opens(corpus, tmp_path):
    result = run_python(f"""
import searchgym
import offline_pyserini
from pyserini.index.lucene import LuceneIndexer
indexer = LuceneIndexer(args=["-index", {str(tmp_path / "theirs")!r}, "-storeRaw"], threads=1)
indexer.add_batch_raw(open({str(corpus)!r}).read().splitlines())
indexer.close()
(hit,), = searchgym.open_index({str(tmp_path / "theirs")!r}).search(["Douro"])
print(hit.id, hit.title, hit.text)""")
    assert result.stdout.strip().endswith(" ".join(PASSAGES[1])), result.stderr


def test_lucene_works_in_forked_workers_or_names_the_fix(corpus, questions, tmp_path):
    folder = str(tmp_path / "ix")
    assert run_python(f"import searchgym; searchgym.build_index({str(corpus)!r}, {folder!r}, 'lucene')").returncode == 0
    result = run_python(f"""
import gymnasium as gym, searchgym
def play():
    task = dict(questions={str(questions)!r}, index={folder!r})
    envs = gym.make_vec("searchgym/SearchOn-v0", 2, "async", {{"context": "fork"}}, **task)
    envs.reset()
    print(envs.step(["<search>Douro</search>"] * 2)[0][1].strip()[:33])
    envs.close()
play()
searchgym.open_index({folder!r}).search(["starts Java"])
play()""")
    assert result.stdout == '<information>Doc 1(Title: "Douro"\n'
    assert 'context="spawn"' in result.stderr.strip().splitlines()[-1]


def test_the_cache_is_bounded_and_hands_out_copies(corpus, monkeypatch):
    index = open_index(corpus, cache_size=2)
    asked = []
    retrieve = index._retrieve
    monkeypatch.setattr(index, "_retrieve", lambda queries, k: asked.extend(queries) or retrieve(queries, k))
    index.search(["Tagus", "Tagus ", "Douro"])[0].clear()
    assert index.search(["Tagus"])[0]
    index.search(["Lisbon"])
    index.search(["Tagus", "Douro"])
    assert asked == ["Tagus", "Douro", "Lisbon", "Douro"]


def test_a_changed_corpus_file_is_indexed_again(corpus):
    first = open_index(corpus)
    stamp = corpus.stat()
    corpus.write_text(corpus.read_text().replace("Douro", "Minho"))
    os.utime(corpus, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert open_index(corpus).search(["Minho"])[0]
    assert open_index(corpus).fingerprint != first.fingerprint


def test_a_build_overwrites_nothing(corpus, tmp_path):
    with pytest.raises(InputError, match="other files"):
        build_index(corpus, tmp_path)
    folder = build_index(corpus, tmp_path / "index")
    assert build_index(corpus, folder) == folder
    with pytest.raises(InputError, match="another index"):
        build_index(write_corpus(tmp_path / "other.jsonl", PASSAGES[:2]), folder)
    assert len(open_index(folder).store) == len(PASSAGES)


def test_damaged_and_newer_indexes_are_refused(corpus, tmp_path):
    folder = build_index(corpus, tmp_path / "index")
    (folder / "passages.bin").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"passages\.bin is missing or cut short"):
        open_index(folder)
    (folder / MANIFEST).write_text('{"version": 99}')
    with pytest.raises(InputError, match="newer searchgym"):
        open_index(folder)


def test_a_corpus_of_stop_words(tmp_path):
    assert open_index(build_index([Passage("1", "", "the of")], tmp_path / "index")).search(["the", "x"]) == [[], []]


def test_commands(cli, corpus, tmp_path):
    assert "5 passages" in cli("index", "build", corpus, "--out", tmp_path / "ix")[1]
    assert json.loads(cli("index", "search", tmp_path / "ix", "Douro", "--json")[1])[0]["id"] == "douro"
    assert cli("index", "search", tmp_path / "ix", "zzz")[1] == "Nothing matched.\n"
    status, _, error = cli("index", "search", tmp_path / "absent", "x")
    assert status == 2
    assert "absent: no such index" in error


def test_recall_on_real_questions(shared_data):
    names = ("nq", "hotpotqa", "2wikimultihopqa", "musique", "popqa")
    mix = [question for name in names for question in load_questions(shared_data / f"questions/{name}.jsonl")[:2000]]
    found = open_index(shared_data / "corpus.jsonl.gz").search([question.text for question in mix], 3)
    wanted = [set(question.supporting_ids) for question in mix]
    assert sum(
        len(ids & {hit.id for hit in hits}) / len(ids) for ids, hits in zip(wanted, found, strict=True)
    ) >= 0.65 * len(mix)
