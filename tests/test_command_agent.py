"""Any program as an agent."""

import shlex
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request

import psutil
import pytest
from conftest import COMMAND, QUESTIONS, ROOT

from searchgym import InputError, RunError, evaluate, load_run

CLIENT = ROOT / "tests/programs/mcp_client.py"


@pytest.fixture
def play(corpus, tmp_path):
    """Plays one question, and returns its search-on and its search-off trajectory."""

    def play(*arguments, question=QUESTIONS[0], **options):
        try:
            evaluate(f"command:{shlex.join(map(str, arguments))}", [question], corpus, out=tmp_path / "run", **options)
        except RunError as error:
            assert "episodes failed" in str(error)
        return sorted(load_run(tmp_path / "run").trajectories, key=lambda found: found.arm, reverse=True)

    return play


def is_running(process_id):
    return psutil.pid_exists(process_id) and psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE


def test_the_official_client_searches_and_with_search_off_finds_no_tool(play):
    on, off = play(sys.executable, CLIENT, "once", concurrency=2)
    assert (on.searches, on.answer) == (1, "Lisbon")
    assert (off.invalid_actions, off.answer) == (0, "Madrid")
    assert on.usage.seconds > 0


def test_a_search_that_the_programs_server_left_as_text_is_an_error(play):
    call = '<tool_call>{"name": "search", "arguments": {"query": "Tagus"}}</tool_call>'
    on, _ = play(sys.executable, "-c", f"print({call!r})")
    assert on.outcome == "error"
    assert "tool parser" in on.cause


def test_a_call_with_search_off_gets_nothing(play):
    _, off = play(sys.executable, CLIENT, "insist")
    assert (off.searches, off.invalid_actions, off.answer) == (0, 1, "Madrid")


def test_calls_made_together_share_a_turn(play, monkeypatch):
    monkeypatch.setattr("searchgym.agents.bridge.SECONDS_FOR_SIBLINGS", 0.5)  # the machine may be busy
    on, _ = play(sys.executable, CLIENT, "together")
    assert [step.turn for step in on.steps] == [0, 0, 0, 1]


def test_a_program_that_never_stops_searching_runs_out_of_turns(play):
    on, _ = play(sys.executable, CLIENT, "loop", max_searches=2)
    assert (on.searches, on.cause) == (2, "turns")


def test_a_question_is_data(play, tmp_path):
    text = f"$(touch {tmp_path}/ran) `touch {tmp_path}/ran`; \"quoted' {{mcp_url}}"
    on, _ = play("printf", "%s", "{prompt}", question={"question": text, "answer": "x"})
    assert on.answer.endswith(text)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="would let a question run as code"):
        play("sh", "-c", "echo {prompt}")


def test_an_endpoint_is_secret_and_ends_with_its_episode(play, tmp_path):
    program = f"""
import pathlib, sys, urllib.error, urllib.request
earlier = pathlib.Path({str(tmp_path / "url.txt")!r})
url = earlier.read_text() if earlier.exists() else sys.argv[1][:-6] + "zz/mcp"
earlier.write_text(sys.argv[1])
try:
    urllib.request.urlopen(url, b"{{}}")
except urllib.error.HTTPError as error:
    print(error.code)
"""
    assert [found.answer for found in play(sys.executable, "-c", program, "{mcp_url}")] == ["404", "404"]
    url = (tmp_path / "url.txt").read_text()
    assert url.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.URLError, match="refused"):
        urllib.request.urlopen(url, b"{}")


@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo Lisbon; echo boom >&2; exit 3", "status 3: boom"), ("sleep 60", "--timeout"), ("yes", "flooded")],
)
def test_a_program_that_fails_is_an_error_and_its_children_are_ended(script, cause, play, tmp_path):
    children = f"sleep 60 & echo $! >> {tmp_path}/ids; (setsid sleep 60 & echo $! >> {tmp_path}/ids)"
    on, off = play("sh", "-c", f"{children}; {script}", timeout=1)
    assert (on.outcome, off.outcome) == ("error", "error")
    assert cause in on.cause
    ids = [int(line) for line in (tmp_path / "ids").read_text().split()]
    assert len(ids) == 4
    psutil.wait_procs([psutil.Process(id_) for id_ in ids if is_running(id_)], timeout=2)
    assert not any(map(is_running, ids))


def test_silence_is_no_answer(play):
    assert play("true")[0].cause == "no answer"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_program_too(number, tmp_path):
    agent = f"command:sh -c 'echo $$ > {tmp_path}/id; exec sleep 60'"
    with subprocess.Popen([*COMMAND, "bench", "--agent", agent, "--out", tmp_path / "run"]) as process:
        while process.poll() is None and not ((tmp_path / "id").exists() and (tmp_path / "id").read_text()):
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert not is_running(int((tmp_path / "id").read_text()))


def test_a_mistake_or_a_changed_program_is_refused(play, tmp_path):
    with pytest.raises(InputError, match="no such program"):
        play("no-such-program")
    (script := tmp_path / "agent.sh").write_text("echo Lisbon")
    assert play("sh", script)[0].correct
    script.write_text("echo Porto")
    with pytest.raises(InputError, match="cannot resume"):
        play("sh", script)
