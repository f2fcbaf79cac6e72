import json
import os
import subprocess
import sys

import faiss
import numpy as np
import pytest
from conftest import PASSAGES, run_python, write_corpus

from searchgym import InputError, build_index, convert_index, open_index
from searchgym.data import atlas
from searchgym.data.worlds import WORLDS
from searchgym.indexes import encoder, vectors
from searchgym.support import memory

E5 = "intfloat/e5-small-v2"
QUERIES = [
    "Where does the biggest Iberian stream meet the ocean?",
    "Portuguese seat of government",
    "a hatch in the floor",
]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense")
    return build_index(write_corpus(folder / "corpus.jsonl"), folder / "index", "dense", encoder=E5)


def ranking(index):
    return [[hit.id for hit in hits] for hits in index.search(QUERIES, 3)]


def test_it_finds_by_meaning_and_records_how(small):
    index = open_index(small)
    assert [ids[0] for ids in ranking(index)[1:]] == ["lisbon", "trap"]
    prefixes = {"query_prefix": "query: ", "passage_prefix": "passage: "}
    recorded = {"encoder": E5, **prefixes, "pooling": "mean", "normalize": True, "layout": "flat"}
    assert index.manifest["parameters"] == recorded
    assert [len(hits) for hits in index.search(["", "\ud800" * 10**6], 99)] == [0, len(PASSAGES)]


def test_pyserini_reads_ours_and_we_read_theirs(small, tmp_path):
    corpus = small.parent / "corpus.jsonl"
    code = f"""
import json, faiss
import offline_pyserini
from pyserini.encode import AutoDocumentEncoder, AutoQueryEncoder
from pyserini.search.faiss import FaissSearcher
options = dict(device="cpu", pooling="mean", l2_norm=True)
searcher = FaissSearcher({str(small)!r}, AutoQueryEncoder({E5!r}, prefix="query:", **options))
print(json.dumps([[(hit.docid, float(hit.score)) for hit in searcher.search(query, 3)] for query in {QUERIES!r}]))
rows = [json.loads(line) for line in open({str(corpus)!r})][::-1]
index = faiss.IndexFlatIP(384)
index.add(AutoDocumentEncoder({E5!r}, prefix="passage:", **options).encode([row["contents"] for row in rows]))
faiss.write_index(index, {str(tmp_path / "index")!r})
open({str(tmp_path / "docid")!r}, "w").write("".join(row["id"] + "\\n" for row in rows))"""
    result = run_python(code, env=os.environ | {"OPENAI_API_KEY": "unused"})
    assert result.returncode == 0, result.stderr
    ours = [
        [[hit.id, pytest.approx(hit.score, abs=1e-4)] for hit in hits] for hits in open_index(small).search(QUERIES, 3)
    ]
    assert json.loads(result.stdout.splitlines()[-1]) == ours
    assert ranking(open_index(tmp_path, corpus=corpus)) == ranking(open_index(small))


def test_a_bare_faiss_file_opens_only_with_its_own_corpus(small, cli, tmp_path):
    (bare := tmp_path / "e5_Flat.index").write_bytes((small / "index").read_bytes())
    assert cli("index", "convert", bare, "--corpus", small.parent / "corpus.jsonl", "--out", tmp_path / "ours")[0] == 0
    assert ranking(open_index(tmp_path / "ours")) == ranking(open_index(small))
    for options, message in [
        ({}, "--corpus CORPUS"),
        ({"corpus": write_corpus(tmp_path / "short.jsonl", PASSAGES[1:])}, "5 vectors, and the corpus has 4"),
        ({"corpus": write_corpus(tmp_path / "turned.jsonl", [*PASSAGES[2:], *PASSAGES[:2]])}, "are not those"),
    ]:
        with pytest.raises(InputError, match=message):
            open_index(bare, **options)


def test_a_prebuilt_index_opens_by_name(corpus, tmp_path):
    """From a stand-in that sits in Pyserini's cache, where its download would."""
    code = f"""
import pathlib, searchgym
from offline_pyserini import CATALOGUE
entry = CATALOGUE["TF_INDEX_INFO"]["wikipedia-dpr-100w"] = dict(filename="wikipedia.tar.gz", md5="0")
folder = pathlib.Path({str(tmp_path)!r}, "indexes", entry["filename"].removesuffix(".tar.gz") + "." + entry["md5"])
(searchgym.build_index({str(corpus)!r}, folder, "lucene") / "searchgym-index.json").unlink()
entry["urls"] = ["http://127.0.0.1:1/" + entry["filename"]]
print(searchgym.open_index("wikipedia-dpr-100w").search(["Douro"])[0][0].title)"""
    result = run_python(code, env=os.environ | {"PYSERINI_CACHE": str(tmp_path)})
    assert result.stdout == "Douro\n", result.stderr


def test_encoding_resumes(small, tmp_path, monkeypatch):
    encode = encoder.Encoder.passages
    done = []

    def fails_once(self, passages, dtype):
        done.append(passages[0].id)
        if len(done) == 2:
            raise KeyboardInterrupt
        return encode(self, passages, dtype)

    monkeypatch.setattr(encoder, "CHUNK", 2)
    monkeypatch.setattr(encoder.Encoder, "passages", fails_once)
    with pytest.raises(KeyboardInterrupt):
        build_index(small, tmp_path / "index", "dense", encoder=E5)
    assert not (tmp_path / "index").exists()
    assert ranking(open_index(build_index(small, tmp_path / "index", "dense", encoder=E5))) == ranking(
        open_index(small)
    )
    assert done == ["tagus", "lisbon", "lisbon", "tokyo"]
    assert not list(tmp_path.glob("*.work"))


def test_two_processes_share_the_encoding(small, tmp_path, free_port):
    (tmp_path / "build.py").write_text(f"""
import os, searchgym
from searchgym.indexes import encoder
encoder.CHUNK, encode = 2, encoder.Encoder.passages
def announced(self, passages, dtype):
    print(f"RANK {{os.environ['RANK']}} {{passages[0].id}};")
    return encode(self, passages, dtype)
encoder.Encoder.passages = announced
searchgym.build_index({str(small)!r}, {str(tmp_path / "index")!r}, "dense", encoder={E5!r})""")
    launch = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes=2",
        "--main_process_ip=127.0.0.1",
    ]
    shown = subprocess.check_output(
        [*launch, f"--main_process_port={free_port}", tmp_path / "build.py"], text=True, timeout=300
    )
    assert shown.count("RANK") == 3
    assert "1 lisbon;" in shown
    assert ranking(open_index(tmp_path / "index")) == ranking(open_index(small))


def test_the_compressed_index_agrees_with_flat(tmp_path, monkeypatch):
    passages = [type(p)(p.id, p.title, " ".join(p.text.split()[1:7])) for p in atlas.passages()[:1000]]
    flat = open_index(build_index(passages, tmp_path / "flat", "dense", encoder=E5))
    compressed = open_index(convert_index(tmp_path / "flat", tmp_path / "compressed"))
    queries = [question.text for question in atlas.questions("dev")[:150]]
    shared = [
        len({h.id for h in a} & {h.id for h in b})
        for a, b in zip(flat.search(queries), compressed.search(queries), strict=True)
    ]
    assert np.mean(shared) >= 0.95 * 3
    assert compressed.manifest["parameters"]["layout"] == "compressed"
    codes = faiss.extract_index_ivf(stored := faiss.read_index(str(compressed.folder / "index")))
    assert codes.code_size + 8 < 4 * stored.d / 12  # with its id
    monkeypatch.setattr(vectors, "COMPRESS_FROM_BYTES", 10**6)
    by_default = convert_index(tmp_path / "flat/index", tmp_path / "large", corpus=tmp_path / "flat")
    assert open_index(by_default).manifest["parameters"]["layout"] == "compressed"
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**6)
    with pytest.raises(InputError, match="--layout compressed"):
        open_index(tmp_path / "flat")


def clustered(count, width, normalized):
    rng = np.random.default_rng(0)
    found = 1 + rng.normal(size=(30, width))[rng.integers(30, size=count)] + rng.normal(size=(count, width))
    lengths = np.linalg.norm(found, axis=1, keepdims=True) if normalized else rng.uniform(1, 2, (count, 1))
    return (found / lengths).astype(np.float32)


def share_of_exact_hits(folder, probes, stored, queries):
    _, found = vectors.CompressedVectors(folder, probes).search(queries, 3)
    exact = np.argsort(-queries @ stored.T)[:, :3]
    return (found[:, :, None] == exact[:, None]).any(1).mean()


@pytest.mark.parametrize(("width", "normalized"), [(64, True), (64, False), (33, True)])
def test_compressed_vectors_of_any_width_and_length(tmp_path, width, normalized):
    queries, samples, stored = np.split(clustered(3_400, width, normalized), [200, 400])
    recorded = vectors.write_compressed(tmp_path, lambda: np.split(stored, 3), 3_000, width, samples, normalized)
    assert share_of_exact_hits(tmp_path, recorded["probes"], stored, queries) >= 0.95


def test_a_compressed_index_of_format_1_is_still_searched(tmp_path):
    queries, stored = np.split(clustered(2_200, 64, normalized=True), [200])
    index = faiss.index_factory(64, "RR,IVF20,RaBitQ2")
    index.train(stored)
    index.add(stored)
    faiss.write_index(index, str(tmp_path / "index"))
    stored.astype(np.float16).tofile(tmp_path / "vectors.f16")
    assert share_of_exact_hits(tmp_path, 20, stored, queries) >= 0.95


def test_what_a_gpu_cannot_search_is_refused(small, monkeypatch):
    with pytest.raises(InputError, match="only a dense index"):
        open_index("gpu:atlas")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match="finds a CUDA GPU"):
        open_index(f"gpu:{small}")


def test_an_encoder_that_adds_no_special_tokens(toy, tmp_path):
    passages = WORLDS["toy"].passages()[:20]
    options = {"encoder": str(toy.folder), "pooling": "mean", "dtype": "float32"}
    [[hit]] = open_index(build_index(passages, tmp_path / "index", "dense", **options)).search([passages[3].text], 1)
    assert hit.id == passages[3].id


def test_another_encoder_is_not_guessed_at(corpus, tmp_path):
    with pytest.raises(InputError, match="--pooling"):
        build_index(corpus, tmp_path / "index", "dense", encoder="BAAI/bge-small-en")


def test_hybrid_search_fuses_ranks(small, corpus):
    lexical, dense = (open_index(source).search(["sea hatch"], 50)[0] for source in (corpus, small))
    (fused,) = open_index(f"{corpus}+{small}").search(["sea hatch"], 2)
    assert [hit.id for hit in lexical] == ["douro"]
    assert fused[0].id == "douro"
    assert fused[0].score == pytest.approx(1 / 61 + 1 / (61 + [hit.id for hit in dense].index("douro")))
    with pytest.raises(InputError, match="same corpus"):
        open_index(["atlas", small])
