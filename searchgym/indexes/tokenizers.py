"""How BM25 splits a text into terms. An index records the version that built it, and is searched with the same."""

import re
import threading
from array import array
from collections.abc import Callable
from typing import NamedTuple

import Stemmer

from searchgym.core.answers.words import UNSPACED, fold

_STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these they this "
    "to was will with".split()
)
_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0900-\u0963\u0970-\u0eff])"
_WORD = re.compile(rf"[{UNSPACED}]|{_LETTER}+(?:(?:'|(?<=\d)[.,](?=\d)){_LETTER}+)*")
_ASCII_WORD = re.compile(r"\w+(?:(?:'|(?<=\d)[.,](?=\d))\w+)*", re.ASCII)

# Thai, Lao, Burmese and Khmer have no spaces, and Korean joins its particles to the word.
_RUN = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+|[\uac00-\ud7a3]+")
_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]")  # of Hebrew and Arabic
_ALEF = re.compile("[\u0622\u0623\u0625\u0671]")
_ARABIC_ARTICLE = re.compile(r"\b[\u0648\u0628]?\u0627\u0644(?=\w{3})")
_ELISION = re.compile(r"\b(?:[cdjlmnst]|qu|un|[dn]?[ae]ll)'(?=[aeiouhy])")
_SIGNED = re.compile(r"\b[a-z](?:#|\+\+)(?!\w\w)")  # C#, C++
_LETTER_A = re.compile(r"\b([A-Za-z]{3,20})[ -]A\b(?![.'-]\w| [A-Z])")  # a label, and no article
_LONE_A = re.compile(r"A\b(?<=[ -]A)")  # far quicker to look for
_LOWER_CASE_A = re.compile(r"\b([a-z]{3,20})[ -]a\b")
_LONGEST_REMEMBERED = 40  # in characters; a script with no spaces makes whole sentences into pieces
_stemmers = threading.local()  # a stemmer must not be shared between threads


def stem(word: str) -> str:
    """A word's term, or "" for a stop word."""
    if not hasattr(_stemmers, "porter"):
        _stemmers.porter = Stemmer.Stemmer("porter", 0)
    word = word.removesuffix("'s")
    return "" if word in _STOP_WORDS else word if len(word) < 3 else str(_stemmers.porter.stemWord(word))


def _spaced_words(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def _plain_pieces(text: str) -> list[str]:
    return fold(text).lower().split()


def _words(text: str) -> list[str]:
    """`text` is folded, and in lower case."""
    words = _SIGNED.findall(text) if "#" in text or "++" in text else []
    if "'" in text:
        text = _ELISION.sub("", text)
    if not text.isascii():
        text = _ARABIC_ARTICLE.sub("", _ALEF.sub("\u0627", _VOWEL_POINTS.sub("", text)))
        for run in _RUN.findall(text):
            words += [run[0], *(run[start : start + 2] for start in range(len(run) - 1))]
        text = _RUN.sub(" ", text)
    return _spaced_words(text) + words


def _labels(words_before_a: list[str]) -> list[str]:
    return [f"{word}_a" for word in map(str.lower, words_before_a) if word not in _STOP_WORDS]


def _passage_pieces(text: str) -> list[str]:
    text = fold(text)
    pieces = text.lower().split()
    return pieces + _labels(_LETTER_A.findall(text)) if _LONE_A.search(text) else pieces


def _query_pieces(text: str) -> list[str]:
    """Queries are often in lower case. A word that is no label is in no passage as one, and so matches nothing."""
    text = fold(text).lower()
    may_have_label = " a " in f"{text} " or not text[-1:].isalpha()
    return text.split() + _labels(_LOWER_CASE_A.findall(text) if may_have_label else [])


class Tokenizer(NamedTuple):
    """A text is cut into pieces at its spaces. A piece's words never depend on its neighbours."""

    passage_pieces: Callable[[str], list[str]]
    query_pieces: Callable[[str], list[str]]
    words: Callable[[str], list[str]]


TOKENIZERS = {
    1: Tokenizer(_plain_pieces, _plain_pieces, _spaced_words),
    2: Tokenizer(_passage_pieces, _query_pieces, _words),
}
NEWEST = max(TOKENIZERS)


class TermIds(dict[str, bytes]):
    """Remembers the term ids of up to `limit` pieces, since most pieces of a text have been met before."""

    def __init__(self, tokenizer: Tokenizer, id_of: Callable[[str], int | None], limit: int) -> None:
        self._words = tokenizer.words
        self._id_of = id_of
        self._limit = limit

    def __missing__(self, piece: str) -> bytes:
        terms = filter(None, map(stem, self._words(piece)))
        ids = array("i", [term_id for term_id in map(self._id_of, terms) if term_id is not None]).tobytes()
        if len(self) >= self._limit:
            self.clear()
        if len(piece) <= _LONGEST_REMEMBERED:
            self[piece] = ids
        return ids

    def of(self, pieces: list[str]) -> bytes:
        """As 32-bit integers."""
        return b"".join(map(self.__getitem__, pieces))
