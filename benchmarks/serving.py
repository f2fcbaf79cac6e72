"""`searchgym serve`, with its cache off, against a plain FastAPI server on Pyserini, and on our own index."""

import argparse
import asyncio
import json
import resource
import time
from urllib.parse import urlsplit

from harness import HERE, built_index, peak_mib, question_mix, report, seconds, serving

import searchgym


async def client(url: str, bodies: list[bytes]) -> None:
    """As light as a client can be, since it shares the cores with the server. Any bad reply is fatal."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    for body in bodies:
        writer.write(
            b"POST /retrieve HTTP/1.1\r\nHost: local\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
            % (len(body), body)
        )
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
        if not head.startswith(b"HTTP/1.1 200") or not reply.startswith(b'{"result":[['):
            raise RuntimeError(head + reply[:200])
    writer.close()


def queries_a_second(url: str, queries: list[str], batch: int, clients: int) -> float:
    requests = [
        {"queries": queries[n : n + batch], "topk": 3, "return_scores": True} for n in range(0, len(queries), batch)
    ]
    bodies = [json.dumps(request).encode() for request in requests]

    async def load() -> None:
        await asyncio.gather(*(client(url, bodies[n::clients]) for n in range(clients)))

    start = time.perf_counter()
    asyncio.run(load())
    return len(queries) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    requests = parser.parse_args().requests
    queries = [question.text for question in question_mix(1)]
    with serving("-m", "searchgym", "serve", "--index", built_index("bm25"), "--cache-size=0", ready="/health") as url:
        batched = queries_a_second(url, queries, 256, 1)
        single = queries_a_second(url, (queries * (requests // len(queries) + 1))[:requests], 1, 32)
        remote = searchgym.open_index(url, cache_size=0)
        through_client = 2560 / seconds(lambda: remote.search(queries[:2560]), 1)
    peak = peak_mib(resource.RUSAGE_CHILDREN)
    peers = {"FastAPI + Pyserini": [built_index("lucene")], "FastAPI + our index": [built_index("bm25"), "--our-index"]}
    for peer, arguments in peers.items():
        with serving(HERE / "plain_server.py", *arguments) as url:
            queries_a_second(url, queries[-2000:], 256, 1)  # lets Java compile its hot code
            theirs = queries_a_second(url, queries[:2560], 256, 1), queries_a_second(url, queries[:2560], 1, 32)
        report("Server, batches of 256", batched, "queries/s", peer, theirs[0], peak)
        report(f"Server, 32 clients, {requests:,} requests", single, "queries/s", peer, theirs[1], peak)
        report("`open_index(URL)`, batches", through_client, "queries/s", peer, theirs[0], peak)


if __name__ == "__main__":
    main()
