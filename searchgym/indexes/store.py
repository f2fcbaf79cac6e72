"""Passages on disk, memory-mapped, so that opening is instant and worker processes share one copy."""

import hashlib
import logging
import mmap
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from searchgym.core.errors import InputError
from searchgym.core.records import Hit, Passage
from searchgym.data.rows import may_set_aside

_TEXT = "passages.bin"
_OFFSETS = "passages.offsets.npy"
_IDS = "passages.ids.npy"
_TITLES = "passages.titles.npy"
_PASSAGES_AT_ONCE = 4_096


def load_array(path: Path) -> NDArray[np.generic]:
    """Memory-mapped, as a plain array: slicing NumPy's `memmap` subclass is several times slower."""
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}); delete the index and build it again") from None


@contextmanager
def array_writer(path: Path, dtype: type[np.generic]) -> Iterator[Callable[[ArrayLike], object]]:
    """Write a one-dimensional .npy file in parts. NumPy pads its header, so that the length can be put in last."""

    def write_header(length: int) -> None:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(file, header)

    with path.open("wb") as file:
        write_header(0)
        start = file.tell()
        yield lambda values: file.write(np.ascontiguousarray(values, dtype).data)
        length = (file.tell() - start) // np.dtype(dtype).itemsize
        file.seek(0)
        write_header(length)


def _hash(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=7).digest())


class _Lookup:
    """Finds rows by a key, from the keys' hashes in sorted order."""

    def __init__(self, path: Path) -> None:
        self.hashes, self.rows = load_array(path)

    @staticmethod
    def write(path: Path, hashes: "array[int]") -> None:
        rows = np.argsort(hashes, kind="stable")
        np.save(path, np.stack([np.asarray(hashes)[rows], rows]))

    def candidates(self, key: str) -> list[int]:
        hashed = _hash(key)
        start, end = self.hashes.searchsorted([hashed, hashed + 1])
        return list(self.rows[start:end].tolist())


class PassageStore:
    """`passages.bin` holds each passage's id, title and text in UTF-8, end to end; the offsets mark the joins."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with (folder / _TEXT).open("rb") as file:
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._offsets = load_array(folder / _OFFSETS).data
        self._ids = _Lookup(folder / _IDS)
        self._titles = _Lookup(folder / _TITLES)

    @staticmethod
    def write(folder: Path, passages: Iterable[Passage]) -> "PassageStore":
        ids = array("q")
        titles = array("q")
        with (folder / _TEXT).open("wb") as file, array_writer(folder / _OFFSETS, np.int64) as write_offsets:
            write_offsets([0])
            for batch in batched(passages, _PASSAGES_AT_ONCE):
                fields = [field.encode() for passage in batch for field in (passage.id, passage.title, passage.text)]
                write_offsets(file.tell() + np.cumsum([len(field) for field in fields]))
                file.write(b"".join(fields))
                ids.extend(_hash(passage.id) for passage in batch)
                titles.extend(_hash(passage.title) for passage in batch)
            if not file.tell():
                raise InputError("the corpus holds no passages")
        _Lookup.write(folder / _IDS, ids)
        _Lookup.write(folder / _TITLES, titles)
        return PassageStore(folder)

    def repeated_rows(self) -> list[int]:
        """The rows whose id an earlier row has."""
        hashes = self._ids.hashes
        rows = self._ids.rows
        suspects = rows[1:][hashes[1:] == hashes[:-1]].tolist()
        return sorted(row for row in suspects if self.row_of(self[row].id) != row)

    def without(self, repeated: list[int]) -> "PassageStore":
        """Write the store again with the repeats set aside, if they are few."""
        passage_id = self[repeated[0]].id
        example = f"passages {(self.row_of(passage_id) or 0) + 1} and {repeated[0] + 1} both have the id {passage_id!r}"
        if not may_set_aside(len(repeated), len(self)):
            raise InputError(f"{len(repeated):,} passages repeat an earlier one's id; {example}")
        logging.getLogger("searchgym").warning(
            "%d passage(s) set aside for repeating an id: %s", len(repeated), example
        )
        for name in (_TEXT, _OFFSETS, _IDS, _TITLES):
            (self.folder / name).unlink()  # this store goes on reading them through its mappings
        dropped = set(repeated)
        return PassageStore.write(self.folder, (passage for row, passage in enumerate(self) if row not in dropped))

    def __len__(self) -> int:
        return len(self._offsets) // 3

    def __getitem__(self, row: int) -> Passage:
        return Passage(*self._fields(row))

    def __iter__(self) -> Iterator[Passage]:
        for rows in batched(range(len(self)), _PASSAGES_AT_ONCE):
            yield from map(self.__getitem__, rows)
            if sys.platform != "win32":
                self._text.madvise(mmap.MADV_DONTNEED)  # or the whole corpus would count as this process's memory

    def hit(self, row: int, score: float) -> Hit:
        return Hit(*self._fields(row), score)

    def _fields(self, row: int) -> tuple[str, str, str]:
        start, title, text, end = self._offsets[3 * row : 3 * row + 4]
        data = self._text
        return data[start:title].decode(), data[title:text].decode(), data[text:end].decode()

    def row_of(self, passage_id: str) -> int | None:
        return next((row for row in self._ids.candidates(passage_id) if self[row].id == passage_id), None)

    def titled(self, title: str) -> list[Passage]:
        return [passage for row in self._titles.candidates(title) if (passage := self[row]).title == title]
