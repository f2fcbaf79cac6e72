"""The peer: a retrieval server as the field usually writes one, with FastAPI and a loop over Pyserini's searcher.

With --our-index it searches a searchgym index instead, so that only the server differs.
"""

import argparse
import json
import os

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

import searchgym
from searchgym.data.passages import join_contents


class Request(BaseModel):
    query: str | None = None
    queries: list[str] = []
    topk: int = 3
    return_scores: bool = True


def open_searcher(index: str):
    os.environ.setdefault("OPENAI_API_KEY", "unused")  # Pyserini wants one at import, and BM25 never uses it
    import offline_pyserini  # noqa: F401
    from pyserini.search.lucene import LuceneSearcher

    searcher = LuceneSearcher(index)
    searcher.set_bm25(0.9, 0.4)
    return searcher


def entries(hits) -> list[dict]:
    return [{"document": {"id": hit.id, "contents": join_contents(hit)}, "score": hit.score} for hit in hits]


def our_search(folder: str):
    index = searchgym.open_index(folder, cache_size=0)
    return lambda queries, k: [entries(hits) for hits in index.search(queries, k)]


def pyserini_search(folder: str):
    searcher = open_searcher(folder)

    def search(query: str, k: int) -> list[dict]:
        hits = searcher.search(query, k)
        return [{"document": json.loads(searcher.doc(hit.docid).raw()), "score": hit.score} for hit in hits]

    return lambda queries, k: [search(query, k) for query in queries]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("index")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--our-index", action="store_true")
    options = parser.parse_args()
    search = (our_search if options.our_index else pyserini_search)(options.index)
    app = FastAPI()

    @app.post("/retrieve")
    def retrieve(request: Request):
        return {"result": search(request.queries or [request.query], request.topk)}

    uvicorn.run(app, host="127.0.0.1", port=options.port, log_level="error")


if __name__ == "__main__":
    main()
