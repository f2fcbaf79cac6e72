"""A user's own function as an agent: its forms, its failures, and telling one version of it from another."""

import asyncio
import functools
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import COMMAND

from searchgym import InputError, Output, Question, RunError, Tool, batched, evaluate, load_run, rescore

QUESTIONS = [Question(str(number), f"Where is the mouth of the Tagus? ({number})", ["Lisbon"]) for number in range(6)]


@pytest.fixture
def bench(corpus, tmp_path):
    def run(agent, name="run", **options):
        return evaluate(agent, QUESTIONS, corpus, out=tmp_path / name, top_k=1, **options)

    return run


def value(summary, name):
    return summary["metrics"][name]["value"]


def test_a_method_can_be_batched(bench):
    class Model:
        def reply(self, chats):
            return ["Lisbon"] * len(chats)

        @batched
        def marked(self, chats):
            return self.reply(chats)

    assert value(bench(batched(Model().reply)), "accuracy") == 1
    assert value(bench(Model().marked, "other"), "accuracy") == 1


def optional(question, search=None):
    return search(question).hits[0].text if search.enabled else "?"


def keyword_only(question, model="m", *, search):
    return optional(question, search)


@pytest.mark.parametrize("agent", [optional, keyword_only])
def test_search_may_be_an_optional_or_keyword_parameter(bench, agent):
    assert value(bench(agent), "searches") == 1


def test_a_function_of_the_messages_may_have_settings_of_its_own(bench):
    assert value(bench(lambda messages, search=True, max_searches=3: "Lisbon"), "accuracy") == 1


def test_only_a_function_that_can_call_tools_takes_their_protocol(bench):
    assert value(bench(lambda question, search: search(question) and "Lisbon", protocol="tools"), "accuracy") == 1
    with pytest.raises(InputError, match="cannot play the tools protocol"):
        bench(lambda messages: "Lisbon", "other", protocol="tools")


async def gathers(question, search):
    await asyncio.gather(*(search(query) for query in ("Tagus", "mouth of the Tagus", "Lisbon")))
    await search("Tagus again")
    return "Lisbon"


def uses_threads(question, search):
    together = threading.Barrier(3)

    def search_together(query):
        together.wait()
        return search(query)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(search_together, ("Tagus", "mouth of the Tagus", "Lisbon")))
    search("Tagus again")
    return "Lisbon"


@pytest.mark.parametrize("agent", [gathers, uses_threads])
def test_calls_made_together_share_a_turn(bench, agent, tmp_path, monkeypatch):
    monkeypatch.setattr("searchgym.agents.bridge.SECONDS_FOR_SIBLINGS", 0.3)  # on a busy machine too
    assert value(bench(agent, concurrency=12), "sor") == 1 / 4
    on = next(trajectory for trajectory in load_run(tmp_path / "run").trajectories if trajectory.arm == "on")
    assert [step.turn for step in on.steps] == [0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    "agent",
    [
        lambda question, search: None if question[-2] in "01" else "Lisbon",
        lambda messages: None if messages[0]["content"][-2] in "01" else "Lisbon",
    ],
)
def test_none_is_no_answer(bench, agent):
    summary = bench(agent)
    assert summary["errors"] == 0
    assert value(summary, "accuracy") == pytest.approx(2 / 3)
    assert value(summary, "no_answer_rate") == pytest.approx(1 / 3)
    assert "got None" in summary["warnings"][0]


def hangs(messages):
    while "(0)" in messages[0]["content"]:
        try:  # noqa: SIM105
            time.sleep(3_600)
        except Exception:
            pass
    return "Lisbon"


async def hangs_async(messages):
    return await asyncio.to_thread(hangs, messages)


def hangs_in_its_own_loop(question, search):
    return hangs([{"content": question}])


@pytest.mark.parametrize(
    ("agent", "concurrency"),
    [
        (hangs, 1),
        (hangs, 2),
        (hangs_async, 2),
        (hangs_in_its_own_loop, 1),
        (batched(lambda chats: [hangs(chats[0])]), 1),
    ],
)
def test_a_hung_function_times_out(bench, tmp_path, agent, concurrency):
    summary = bench(agent, timeout=1, concurrency=concurrency)
    failed = [trajectory for trajectory in load_run(tmp_path / "run").trajectories if trajectory.failed]
    assert [trajectory.question.id for trajectory in failed] == ["0", "0"]
    assert "--timeout" in failed[0].cause
    assert summary["metrics"]["accuracy"]["n"] == 5


def test_a_plain_function_stays_on_the_callers_thread(corpus):
    database = sqlite3.connect(":memory:")  # refuses any other thread
    summary = evaluate(lambda messages: database.execute("select 'Lisbon'").fetchone()[0], QUESTIONS, corpus)
    assert value(summary, "accuracy") == 1


HUNG = """
import pathlib, time
from concurrent.futures import ThreadPoolExecutor
def agent(question, search):
    pathlib.Path(__file__).with_name("started").touch()
    ThreadPoolExecutor().submit(time.sleep, 3600).result()
"""


def test_ctrl_c_ends_the_process_whatever_the_agent_has_started(tmp_path):
    (tmp_path / "hung.py").write_text(HUNG)
    command = [*COMMAND, "bench", f"--agent={tmp_path}/hung.py:agent", "--concurrency=2", f"--out={tmp_path}/run"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not (tmp_path / "started").exists():
                time.sleep(0.05)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


def says(answer, messages):
    return answer


def closure(answer):
    return lambda messages: answer


def plain_decorator(function):
    def wrapper(messages):
        return function(messages)

    return wrapper


class Sayer:
    def __init__(self, answer):
        self.options = {"answer": answer}

    def __call__(self, messages):
        return self.options["answer"]


def defined(answer):
    """As in a notebook: the same name, with no file behind it."""
    names = {"__name__": "__main__"}
    exec(f"def agent(messages):\n    return {answer!r}", names)
    return names["agent"]


def with_a_global(answer):
    names = {"__name__": "__main__", "ANSWER": answer}
    exec("def agent(messages):\n    return ANSWER", names)
    return names["agent"]


MAKERS = {
    "partial": lambda answer: functools.partial(says, answer),
    "closure": closure,
    "under a decorator": lambda answer: plain_decorator(defined(answer)),
    "batched": lambda answer: batched(lambda chats: [answer] * len(chats)),
    "object": Sayer,
    "method": lambda answer: Sayer(answer).__call__,
    "default": lambda answer: lambda messages, said=answer: said,
    "notebook": defined,
    "global": with_a_global,
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_changed_agent_gets_no_earlier_results(bench, kind, caplog):
    make = MAKERS[kind]
    bench(make("Lisbon"))
    bench(make("Lisbon"))
    assert "reused 12 of 12 episodes" in caplog.text
    with pytest.raises(InputError, match=r"cannot resume .* \(agent\."):
        bench(make("Porto"))


@pytest.mark.parametrize("kind", MAKERS)
def test_a_changed_judge_gets_no_earlier_verdicts(bench, kind, tmp_path):
    assert value(bench(closure("Lisboa"), judge=MAKERS[kind]("yes")), "accuracy") == 1
    assert value(rescore(tmp_path / "run", judge=MAKERS[kind]("no")), "accuracy") == 0


def test_a_changed_tool_gets_no_earlier_results(bench):
    def tool(result):
        return Tool("look", "Use <look>.", lambda *_: result)

    bench(closure("Lisbon"), tools=[tool("a")])
    with pytest.raises(InputError, match=r"tools\.look"):
        bench(closure("Lisbon"), tools=[tool("b")])


@pytest.mark.parametrize(
    "source",
    [
        "from helper import ANSWER\ndef agent(messages):\n    return ANSWER\n",
        "def agent(messages):\n    import middle\n    return middle.helper.ANSWER\n",
        "import openai, helper\nclient = openai.OpenAI(api_key='x')\n"
        "def agent(messages):\n    return client and helper.ANSWER\n",
    ],
)
def test_a_changed_helper_file_gets_no_earlier_results(tmp_path, source):
    (tmp_path / "mine.py").write_text(source)
    (tmp_path / "middle.py").write_text("import helper\n")
    results = []
    for answer in ("Lisbon", "Lisbon", "Porto"):
        (tmp_path / "helper.py").write_text(f"ANSWER = {answer!r}\n")
        command = [*COMMAND, "bench", "--agent=mine.py:agent", "--limit=2", "--out=run"]
        results.append(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True))
    assert [result.returncode for result in results] == [0, 0, 2]
    assert "reused 4 of 4 episodes" in results[1].stderr


def test_a_script_that_holds_a_client_resumes_in_a_new_process(tmp_path):
    (tmp_path / "script.py").write_text(
        "import openai, searchgym\n"
        "client = openai.OpenAI(api_key='x')\n"
        "searchgym.evaluate(lambda messages: client and 'Lisbon', limit=2, out='run')\n"
    )
    for _ in range(2):
        result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "reused 4 of 4 episodes" in result.stderr


def test_what_cannot_be_fingerprinted_is_not_kept_across_runs(bench, tmp_path):
    def from_database(answer):
        database = sqlite3.connect(":memory:")
        database.execute(f"create table answers as select '{answer}'")
        return lambda messages: database.execute("select * from answers").fetchone()[0]

    bench(from_database("Lisbon"), judge=from_database("yes"))
    assert value(rescore(tmp_path / "run", judge=from_database("no")), "accuracy") == 0
    with pytest.raises(InputError, match=r"no telling .*database"):
        bench(from_database("Porto"))

    vouched_for = from_database("Lisbon")
    vouched_for.fingerprint = "answers of 1 May"
    assert bench(vouched_for, "other") == bench(vouched_for, "other")


@pytest.mark.parametrize("wrap", [str, Output])
def test_a_search_call_that_is_returned_as_the_answer_is_an_error(wrap, corpus, tmp_path):
    def agent(question, search):
        return wrap('<tool_call>{"name": "search", "arguments": {"query": "Tagus"}}</tool_call>')

    with pytest.raises(RunError, match="episodes failed"):
        evaluate(agent, QUESTIONS[:1], corpus, out=tmp_path / "run")
    [on] = [played for played in load_run(tmp_path / "run").trajectories if played.arm == "on"]
    assert on.outcome == "error"
    assert "tool parser" in on.cause
