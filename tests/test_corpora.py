import csv
import tarfile

import pytest
from conftest import PASSAGES, write_corpus, write_jsonl

from searchgym import InputError, build_index, open_index
from searchgym.core.records import Passage
from searchgym.data.corpora import Corpus
from searchgym.data.passages import PASSAGE_WORDS


def test_every_format_gives_the_same_passages(corpus, tmp_path):
    import pyarrow.parquet

    rows = [{"id": id_, "title": title, "text": text} for id_, title, text in PASSAGES]
    (tmp_path / "beir").mkdir()
    write_jsonl(
        tmp_path / "beir/corpus.jsonl", [{"_id": id_, "title": title, "text": text} for id_, title, text in PASSAGES]
    )
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    with (tmp_path / "psgs.tsv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t").writerows(
            [("id", "text", "title"), *((i, text, title) for i, title, text in PASSAGES)]
        )
    with tarfile.open(tmp_path / "wiki-18.jsonl.gz", "w:gz") as archive:
        archive.add(corpus, "some/deep/folder/wiki_dump.jsonl")
    for path in (
        corpus,
        write_jsonl(tmp_path / "a.jsonl", rows),
        *(tmp_path / n for n in ("beir", "a.parquet", "psgs.tsv", "wiki-18.jsonl.gz")),
    ):
        assert list(Corpus(path)) == [Passage(*passage) for passage in PASSAGES]


def test_a_folder_of_documents(cli, tmp_path, caplog):
    text = " ".join(f"Sentence number {n} is here." for n in range(50)) + " " + "endless " * 250
    for name, content in {
        "rivers/tagus.md": f"\ufeff# The Tagus\r\n\r\n{text}",
        "my_notes.txt": "Porto.",
        ".git/x.txt": "no",
        "a.png": "",
    }.items():
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    note, *tagus = Corpus(tmp_path / "docs")
    assert note == Passage("my_notes.txt#1", "my notes", "Porto.")
    assert "a.png" in caplog.text
    assert " ".join(passage.text for passage in tagus).split() == text.split()
    assert tagus[0].text.endswith("here.")
    assert {p.title for p in tagus} == {"The Tagus"}
    assert max(len(p.text.split()) for p in tagus) == PASSAGE_WORDS
    assert open_index(tmp_path / "docs").search(["Porto"])[0][0].id == note.id
    (tmp_path / "docs/my_notes.txt").write_text("Faro.")
    assert open_index(tmp_path / "docs").search(["Porto"]) == [[]]
    assert "a corpus of 7 passages" in cli("data", "show", tmp_path / "docs")[1]


def test_one_repeated_id_is_set_aside_and_many_are_refused(tmp_path, caplog):
    once = write_corpus(tmp_path / "once.jsonl", [*PASSAGES, ("douro", "Other", "Unrelated.")])
    assert list(open_index(build_index(once, tmp_path / "index")).store) == [Passage(*passage) for passage in PASSAGES]
    assert "1 passage(s) set aside" in caplog.text
    assert build_index(once, tmp_path / "index")
    with pytest.raises(InputError, match="passages 1 and 6 both have the id 'tagus'"):
        build_index(write_corpus(tmp_path / "twice.jsonl", PASSAGES * 2), tmp_path / "out" / "index")
    assert [path.suffix for path in (tmp_path / "out").iterdir()] in ([], [".lock"])


@pytest.mark.parametrize("name", ["wiki-18.jsonl", "psgs_w100.tsv", "beir"])
def test_the_fields_own_corpora(shared_data, name):
    passages = list(Corpus(shared_data / "native" / name))
    assert len(passages) == 50
    assert all(p.id.isdigit() and 0 < len(p.title) < len(p.text) and p.title[0] != '"' for p in passages)
