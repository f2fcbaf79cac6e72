import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
from importlib.util import find_spec, module_from_spec

import httpx2
import msgspec
import pytest
import urllib3
from conftest import COMMAND, untimed, write_corpus
from fake_api import http_server
from harness import serving

from searchgym import Hit, InputError, Retriever, RunError, evaluate, load_run, open_index
from searchgym.integrations.server import RetrievalServer

DOURO = {"id": "douro", "contents": '"Douro"\nThe Douro river reaches the sea at Porto.'}


def serve(index, *options):
    return serving("-m", "searchgym", "serve", "--index", index, *options, ready="/health")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serve(
        write_corpus(tmp_path_factory.mktemp("served") / "corpus.jsonl"), "--max-batch=4", "--max-body=2000"
    ) as address:
        yield address


def post(url, body, **options):
    response = urllib3.request(
        "POST", url, body=body if isinstance(body, bytes) else json.dumps(body), retries=False, **options
    )
    return response.status, response.json()


def test_the_json_formats(url, corpus):
    score = open_index(corpus).search(["Douro"])[0][0].score
    scored = {"document": DOURO, "score": score}
    for route, body, expected in [
        ("retrieve", {"queries": ["Douro", "zzz"], "topk": 1, "return_scores": True}, {"result": [[scored], []]}),
        ("retrieve", {"queries": ["Douro \ud800", ""], "topk": None}, {"result": [[DOURO], []]}),
        ("retrieve", {"queries": []}, {"result": []}),
        ("retrieve", {"query": "Douro", "topk": 0, "return_scores": True}, {"result": [[scored]]}),
        ("search", {"query": "Douro", "top_n": 1}, [DOURO]),
        ("search", {"query": "Douro", "top_n": 1, "return_score": True}, [[DOURO], [score]]),
        ("batch_search", {"query": ["Douro"], "top_n": 5}, [[DOURO]]),
        ("batch_search", {"query": ["Douro"], "top_n": 5, "return_score": True}, [[[DOURO]], [[score]]]),
    ]:
        assert post(f"{url}/{route}", body) == (200, expected)


def test_skyrls_and_gems_own_clients(url, monkeypatch):
    # GEM's __init__ imports all its environments, whose dependencies its client does not need.
    monkeypatch.setitem(sys.modules, "gem", module_from_spec(find_spec("gem")))
    from gem.tools.search_tool import SearchTool
    from skyrl_gym.tools.search import SearchToolGroup

    assert json.loads(SearchToolGroup(f"{url}/retrieve", topk=1).search("Douro")) == {
        "result": f"Doc 1: {DOURO['contents']}\n"
    }
    valid, failed, observation, _ = SearchTool(search_url=f"{url}/retrieve", topk=1).execute_action(
        "<search>Douro</search>"
    )
    assert valid
    assert not failed
    assert 'Doc 1(Title: "Douro") The Douro' in observation


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\x81", 400),
        ({}, 422),
        ({"queries": "x"}, 422),
        ({"query": "x", "topk": 101}, 422),
        ({"query": "x", "topk": -1}, 422),
        ({"queries": ["x"] * 5}, 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests(url, body, status):
    found, reply = post(f"{url}/retrieve", body)
    assert found == status
    assert reply["error"]


def test_a_body_over_the_limit_is_refused(url):
    assert urllib3.request("POST", f"{url}/retrieve", json={"query": "x" * 2000}).status == 413
    assert urllib3.request("POST", f"{url}/retrieve", body=iter([b" " * 900] * 3)).status == 413  # of no stated length


def test_routes(url):
    assert post(f"{url}/retrieve/", {"query": "Douro"}) == post(f"{url}/retrieve", {"query": "Douro"})
    status, reply = post(f"{url}/find", {"query": "Douro"})
    assert status == 404
    assert "/retrieve" in reply["error"]


def test_a_served_index_is_the_index(url, corpus):
    remote = open_index(url)
    local = open_index(corpus)
    queries = ["Tagus river", "東京", "", *"abcdefg", "Lisbon"]
    assert (remote.search(queries, 2), remote.fingerprint) == (local.search(queries, 2), local.fingerprint)
    assert (remote.passage("douro"), remote.passage("?"), remote.article("Tagus")) == (
        local.passage("douro"),
        None,
        local.article("Tagus"),
    )


def test_tokens(cli, url, corpus, monkeypatch):
    status, _, error = cli("serve", "--index", corpus, "--host", "0.0.0.0")
    assert status == 2
    assert "needs a token" in error
    assert post(f"{url}/retrieve", {"query": "x"}, headers={"Origin": "http://localhost:3000"})[0] == 403
    with serve(corpus, "--token", "sesame") as guarded:
        assert [
            post(f"{guarded}/retrieve{query}", {"query": "x"})[0] for query in ("", "?token=no", "?token=sesame")
        ] == [401, 401, 200]
        assert urllib3.request("GET", f"{guarded}/health").json() == {"status": "ok"}
        with pytest.raises(InputError, match="SEARCHGYM_TOKEN"):
            open_index(guarded).search(["Douro"])
        monkeypatch.setenv("SEARCHGYM_TOKEN", "sesame")
        assert open_index(guarded).search(["Douro"])[0][0].id == "douro"


async def ask(server, query):
    transport = httpx2.ASGITransport(server, raise_app_exceptions=False)
    async with httpx2.AsyncClient(transport=transport) as client:
        reply = await client.post("http://127.0.0.1/retrieve", json={"query": query})
    return reply.status_code, reply.json()


def test_a_small_request_does_not_wait_for_the_whole_of_a_large_one():
    searched = []

    class Echo(Retriever):
        def search(self, queries, k=3):
            searched.extend(queries)
            return [[Hit(query, "", "", 1.0)] for query in queries]

    async def main():
        server = RetrievalServer(Echo())
        large = asyncio.create_task(ask(server, many))
        while len(searched) < 2:
            await asyncio.sleep(0)
        await ask(server, "small")
        return await large

    many = [str(number) for number in range(8_000)]
    _, reply = asyncio.run(main())
    assert searched.index("small") < 1_000
    assert [hits[0]["id"] for hits in reply["result"]] == many


def test_sigterm_stops_the_server_despite_a_stalled_client(corpus, free_port):
    command = [*COMMAND, "serve", "--index", corpus, "--port", str(free_port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            urllib3.request(
                "GET", f"http://127.0.0.1:{free_port}/health", retries=urllib3.Retry(12, backoff_factor=0.1)
            )
            with socket.create_connection(("127.0.0.1", free_port)) as client:
                client.sendall(
                    b"POST /retrieve HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
                )
                assert b"100 Continue" in client.recv(100)  # the server now waits for a body that never comes
                server.terminate()
                assert server.wait(60) == -signal.SIGTERM
        finally:
            server.kill()


def test_concurrent_requests_are_merged_and_a_failure_is_no_result():
    batches = []
    release = threading.Event()

    class Slow(Retriever):
        def search(self, queries, k=3):
            batches.append(list(queries))
            assert queries != ["fail"]
            assert queries != ["0"] or release.wait(10)
            return [[Hit(query, "", "", 1.0)] for query in queries]

    async def main():
        server = RetrievalServer(Slow())
        first = asyncio.create_task(ask(server, "0"))
        await asyncio.sleep(0.05)
        rest = [asyncio.create_task(ask(server, str(n))) for n in range(1, 9)]
        await asyncio.sleep(0.05)
        release.set()
        return await asyncio.gather(first, *rest), await ask(server, "fail")

    replies, failed = asyncio.run(main())
    assert [reply["result"][0][0]["id"] for _, reply in replies] == list("012345678")
    assert batches[1:3] == [["0"], list("12345678")]
    assert failed[0] == 503


def search_r1(request):
    document = {"contents": DOURO["contents"]}  # its BM25 server sends no id
    return (
        (200, {"result": [[{"document": document, "score": 2}] for _ in request["queries"]]})
        if "queries" in request
        else (404, {})
    )


def skyrl(request):
    return (
        (200, {"result": [[{"document": DOURO, "score": 2}]]}) if isinstance(request.get("query"), str) else (422, {})
    )


def gem(request):
    is_msgpack = request["data"][:1] not in (b"", b"{")
    return (200, msgspec.msgpack.encode({"result": [{"document": DOURO, "score": 2}]})) if is_msgpack else (500, {})


def bapo(request):
    count = len(request.get("query", ()))
    return (200, [[[DOURO]] * count, [[2]] * count]) if request["path"] == "/batch_search" else (404, {})


@pytest.mark.parametrize("kind", [search_r1, skyrl, gem, bapo])
@pytest.mark.parametrize("route", ["", "/retrieve"])
def test_other_servers(kind, route):
    with http_server(kind) as (address, _):
        found = open_index(address + route).search(["a", "b"])
    assert [[(hit.title, hit.score) for hit in hits] for hits in found] == [[("Douro", 2)]] * 2


@pytest.mark.parametrize(
    "fault",
    [(503, {}), (500, {}), (200, b"<html>"), (200, {"result": []}), (200, {"result": [None]}), (200, {"error": "x"})],
)
def test_an_outage_is_never_an_empty_result(fault):
    faults = []
    with http_server(lambda request: faults.pop() if faults else search_r1(request)) as (address, _):
        index = open_index(address, retries=1)
        index.search(["finds the format"])
        faults += [fault] * 2
        with pytest.raises(RunError):
            index.search(["a"])
        faults[:] = [(503, {})]
        assert index.search(["a"])[0]


def test_a_server_that_dies_stops_the_run_and_loses_nothing(tmp_path):
    from contextlib import ExitStack

    from searchgym.agents.scripted import always_search

    with ExitStack() as stack:
        index = open_index(stack.enter_context(serve("atlas")), retries=0)
        calls = []

        def agent(messages):
            calls.append(messages)
            if len(calls) == 20:
                stack.close()
            return always_search(messages)

        agent.fingerprint = "always searches"
        with pytest.raises(RunError, match="does not answer"):
            evaluate(agent, index=index, limit=30, out=tmp_path)
    assert len(load_run(tmp_path).trajectories) > 5
    assert untimed(evaluate(agent, limit=30, out=tmp_path)) == untimed(evaluate(always_search, limit=30))
