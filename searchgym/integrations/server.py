"""The retrieval server, which answers the requests of Search-R1, SkyRL, GEM and BAPO."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from searchgym.core.errors import require_count
from searchgym.core.records import Hit, valid_text
from searchgym.data.passages import join_contents
from searchgym.indexes.retriever import Retriever
from searchgym.integrations.hosting import refusal

DEFAULT_K = 3
_MAX_HITS = 500_000  # in one reply
_QUERIES_AT_ONCE = 256
_HITS_AT_ONCE = 4_096

Results = list[list[Hit]]


class _Body(msgspec.Struct):
    """The union of the four clients' requests."""

    queries: list[str] | None = None
    query: str | list[str] | None = None
    topk: int | None = None
    top_n: int | None = None
    return_scores: bool | None = False
    return_score: bool | None = False
    id: str | None = None
    title: str | None = None


class _Batcher:
    """Requests that arrive while a search is running are merged into the next one, so a lone request never waits."""

    def __init__(self, retriever: Retriever) -> None:
        self._retriever = retriever
        self._thread = ThreadPoolExecutor(1)
        self._waiting: dict[int, list[tuple[list[str], asyncio.Future[Results]]]] = defaultdict(list)
        self._worker: asyncio.Task[None] | None = None

    def in_thread(self, work: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def search(self, queries: list[str], k: int) -> asyncio.Future[Results]:
        future: asyncio.Future[Results] = asyncio.get_running_loop().create_future()
        self._waiting[k].append((queries, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return future

    async def _work(self) -> None:
        while self._waiting:
            requests = self._waiting.pop(k := next(iter(self._waiting)))
            merged = asyncio.gather(
                self.in_thread(self._retriever.search, [q for queries, _ in requests for q in queries], k),
                return_exceptions=True,
            )
            (results,) = await merged
            start = 0
            for queries, future in requests:
                with suppress(asyncio.InvalidStateError):  # its client has gone
                    if isinstance(results, BaseException):
                        future.set_exception(results)
                    else:
                        future.set_result(results[start : start + len(queries)])
                start += len(queries)


class RetrievalServer(Starlette):
    def __init__(
        self, retriever: Retriever, max_batch: int = 8_192, max_k: int = 100, max_body: int = 8_000_000
    ) -> None:
        self._limits = {"max_batch": max_batch, "max_k": max_k, "max_body": max_body}
        for name, limit in self._limits.items():
            require_count(name, limit)
        self._retriever = retriever
        self._batcher = _Batcher(retriever)
        retriever.search(["ready"], 1)  # loads whatever the first client would otherwise wait for
        self._health = {"status": "ok", "server": "searchgym", "fingerprint": retriever.fingerprint, **self._limits}
        with suppress(NotImplementedError):
            retriever.passage("0")
            self._health["has_passages"] = True
        endpoints = [
            ("/retrieve", self._search, "POST"),
            ("/search", self._search, "POST"),
            ("/batch_search", self._search, "POST"),
            ("/passages", self._look_up, "POST"),
            ("/health", self._report_health, "GET"),
        ]
        # Not every client follows the redirect that a closing slash would otherwise get.
        routes = [Route(path + end, work, methods=[verb]) for end in ("", "/") for path, work, verb in endpoints]
        handlers: dict[Any, Any] = {
            HTTPException: _refuse,
            ClientDisconnect: _refuse_unfinished,
            Exception: _report_failure,
        }
        super().__init__(routes=routes, exception_handlers=handlers, max_body_size=max_body)

    async def _report_health(self, request: Request) -> Response:
        return JSONResponse(self._health)

    async def _search(self, request: Request) -> Response:
        body, codec = _decode(await request.body())
        is_bapos = not request.scope["path"].startswith("/retrieve")
        return _reply(await self._results(body, codec, is_bapos), codec)

    async def _results(self, body: _Body, codec: Any, is_bapos: bool) -> Any:
        asked = body.query if body.queries is None else body.queries
        k = body.topk or body.top_n or DEFAULT_K
        if asked is None:
            raise HTTPException(422, 'give "queries" or "query"')
        queries = [asked] if isinstance(asked, str) else asked
        if not 1 <= k <= self._limits["max_k"]:
            raise HTTPException(422, f"the number of passages must be from 1 to {self._limits['max_k']}")
        if len(queries) > self._limits["max_batch"] or len(queries) * k > _MAX_HITS:
            raise HTTPException(
                413, f"a request may have at most {self._limits['max_batch']} queries and {_MAX_HITS} hits"
            )
        is_gems = codec is msgspec.msgpack
        with_scores = not is_bapos and (body.return_scores or is_gems)
        entries: list[Any] = []
        scores = []
        # A large request takes turns with the others, both at the index and in being written.
        size = max(1, min(_QUERIES_AT_ONCE, _HITS_AT_ONCE // k))
        for start in range(0, len(queries), size):
            for hits in await self._batcher.search(queries[start : start + size], k):
                entries.append(msgspec.Raw(codec.encode([_entry(hit, with_scores) for hit in hits])))
                scores.append([hit.score for hit in hits])
        is_single = isinstance(asked, str)
        if is_bapos:
            parts = (entries[0], scores[0]) if is_single else (entries, scores)
            return parts if body.return_score else parts[0]
        return {"result": entries[0] if is_gems and is_single else entries}

    async def _look_up(self, request: Request) -> Response:
        body, codec = _decode(await request.body())
        return _reply(await self._passages(body), codec)

    async def _passages(self, body: _Body) -> Any:
        if body.title is not None:
            return await self._batcher.in_thread(self._retriever.article, valid_text(body.title))
        if body.id is None or "has_passages" not in self._health:
            raise HTTPException(422, 'give a "title", or an "id" if the index can look one up')
        return list(filter(None, [await self._batcher.in_thread(self._retriever.passage, valid_text(body.id))]))


def _reply(content: object, codec: Any) -> Response:
    kind = "application/json" if codec is msgspec.json else "application/msgpack"
    return Response(codec.encode(content), media_type=kind)


async def _refuse(request: Request, error: HTTPException) -> Response:
    reasons = {404: "the routes are /retrieve, /search, /batch_search, /passages and /health", 405: "use POST"}
    return refusal(error.status_code, reasons.get(error.status_code, error.detail))


async def _refuse_unfinished(request: Request, error: ClientDisconnect) -> Response:
    return refusal(400, "the request was cut short")


async def _report_failure(request: Request, error: Exception) -> Response:
    """Starlette then raises the error again, for the server to log."""
    return refusal(503, "retrieval failed; see the server's log")


def _entry(hit: Hit, with_score: bool | None) -> dict[str, Any]:
    document = {"id": hit.id, "contents": join_contents(hit)}
    return {"document": document, "score": hit.score} if with_score else document


def _decode(data: bytes) -> tuple[_Body, Any]:
    """GEM sends msgpack with no content type, so the first byte decides."""
    try:
        if data[:1] and (0x80 <= data[0] <= 0x8F or data[0] in (0xDE, 0xDF)):
            return msgspec.msgpack.decode(data, type=_Body), msgspec.msgpack
        return msgspec.convert(json.loads(data), _Body), msgspec.json  # msgspec's own reader refuses lone surrogates
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise HTTPException(
            422 if isinstance(error, msgspec.ValidationError) else 400, valid_text(f"cannot read the request: {error}")
        ) from None
