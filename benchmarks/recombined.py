"""A corpus of any size, from real sentences. Plain copies of passages would tie, and so flatter pruning."""

import random
import string
from collections.abc import Iterator
from pathlib import Path

import msgspec
from harness import data_folder

from searchgym.core.records import Passage
from searchgym.data.corpora import Corpus
from searchgym.data.passages import PASSAGE_WORDS, join_contents, sentences_of

NEW_WORD_EVERY = 4  # passages, so that 21 million of them have over 5 million terms


def recombined(count: int) -> Iterator[Passage]:
    """The real passages once each, evenly spread among others that are a real title over sentences drawn at random."""
    real = list(Corpus(data_folder() / "corpus.jsonl.gz"))
    sentences = [(text, len(text.split())) for passage in real for text in sentences_of(passage.text)]
    sentences = [(text, length) for text, length in sentences if 0 < length <= PASSAGE_WORDS]
    real_at = {number * count // len(real): passage for number, passage in enumerate(real)}
    rng = random.Random(0)
    for row in range(count):
        if row in real_at:
            yield real_at[row]
            continue
        parts = [] if row % NEW_WORD_EVERY else ["".join(rng.choices(string.ascii_lowercase, k=9))]
        words = 0
        while words < 0.85 * PASSAGE_WORDS:  # the last sentence takes it to about the whole
            text, length = rng.choice(sentences)
            parts.append(text)
            words += length
        yield Passage(f"made-{row}", rng.choice(real).title, " ".join(parts))


def write_recombined(path: Path, count: int) -> None:
    with path.open("wb") as file:
        for passage in recombined(count):
            file.write(msgspec.json.encode({"id": passage.id, "contents": join_contents(passage)}) + b"\n")
