"""Each log reader, folders of documents, `command:` agents and the advice, on an input and on ten times as much."""

import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from itertools import batched, cycle, islice
from pathlib import Path

from harness import HERE, built_index, command, question_mix, run_cases, timed_process

import searchgym
from searchgym import runs
from searchgym.indexes.store import PassageStore

SEARCHGYM = "-m", "searchgym"
TESTS = HERE.parent / "tests"
LOG_SAMPLES = {
    "Anthropic Messages": "anthropic_blocks.jsonl",
    "OpenAI Responses": "responses_items.jsonl",
    "LangChain": "langchain.jsonl",
    "OpenTelemetry messages": "otel_messages.jsonl",
    "OpenTelemetry spans": "otel_spans.jsonl",
    "`<tool_call>` text": "tool_call_tags.jsonl",
    "verl's dumps": "verl_dump.jsonl",
    "Search-o1": "search_o1.json",
    "FlashRAG": "flashrag.json",
    "Inspect": "inspect.json",
    "BrowseComp-Plus": "browsecomp_plus.jsonl",
}
SAMPLE_TEXT = re.compile(
    r"(?P<question>Which river is Brimwick on\?|Where does the Tagus reach the sea\?)"
    r"|(?P<passages>Brimwick is a port on the Olna river\.|The Tagus reaches the sea at Lisbon\.)"
    r"|(?P<answer>Olna|Lisbon)"
    r"|(?P<trace>(?<=\"trace_id\": \"0x)\w{8})"
)
PASSAGES_IN_A_DOCUMENT = 20
CONVERT = """
import markitdown, pathlib, sys
list(map(markitdown.MarkItDown().convert, pathlib.Path(sys.argv[1]).iterdir()))
"""


def real_texts(count: int) -> list[dict[str, str]]:
    """Real questions, with their golds and top three passages, and with nothing in them that JSON would escape."""
    questions = [question for question in question_mix(8) if question.answers][:count]
    found = searchgym.open_index(built_index("bm25")).search([question.text for question in questions], 3)
    texts = [
        {"question": question.text, "answer": question.answers[0], "passages": " ".join(hit.text for hit in hits)}
        for question, hits in zip(questions, found, strict=True)
    ]
    return [{name: re.sub(r'["\\\x00-\x1f]', " ", text) for name, text in own.items()} for own in texts]


def log_rows(sample: str, texts: list[dict[str, str]]) -> Iterator[dict]:
    """The first conversation of one of the tests' samples, again and again, with real text in place of its own."""
    saved = (TESTS / "cases/logs" / sample).read_text("utf-8")
    rows = json.loads(saved) if sample.endswith(".json") else [json.loads(line) for line in saved.splitlines()]
    rows = rows["samples"] if isinstance(rows, dict) else rows
    template = json.dumps(rows if "spans" in sample else rows[:1])
    for number, own in enumerate(texts):
        values = own | {"trace": f"{number:08x}"}
        changes = {"id": str(number), "query_id": str(number)}
        if number % 2:  # another question's gold, or `audit` would suspect that the field holds the reply
            changes["answer"] = texts[number - 1]["answer"]
        for row in json.loads(SAMPLE_TEXT.sub(lambda found, values=values: values[found.lastgroup], template)):
            yield row | {name: value for name, value in changes.items() if name in row}


def write_log(path: Path, texts: list[dict[str, str]]) -> None:
    rows = log_rows(path.name, texts)
    with path.open("w", encoding="utf-8") as file:
        if path.name == "inspect.json":
            json.dump(json.loads((TESTS / "cases/logs/inspect.json").read_text()) | {"samples": list(rows)}, file)
        elif path.suffix == ".json":
            json.dump(list(rows), file)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def log_readers() -> None:
    texts = real_texts(5_000)
    for name, sample in LOG_SAMPLES.items():
        for count in (500, 5_000):
            with tempfile.TemporaryDirectory() as scratch:
                write_log(log := Path(scratch, sample), texts[:count])
                command(f"`audit`, {count:,} conversations, {name}", *SEARCHGYM, "audit", log, f"--out={scratch}/run")
                assert runs.read_metrics(Path(scratch, "run"))["metrics"]["searches"]["value"] >= 1


def write_document(path: Path, paragraphs: list[str]) -> None:
    import docx

    if path.suffix == ".docx":
        document = docx.Document()
        for paragraph in paragraphs:
            document.add_paragraph(paragraph)
        document.save(path)
    elif path.suffix == ".html":
        path.write_text("".join(f"<p>{text.replace('<', '&lt;')}</p>" for text in paragraphs), "utf-8")
    else:
        path.write_text("\n\n".join(paragraphs), "utf-8")


def documents() -> None:
    """Beside MarkItDown alone, which turns each file into text and neither cuts nor indexes it."""
    for count in (60, 600):
        texts = batched((passage.text for passage in PassageStore(built_index("bm25"))), PASSAGES_IN_A_DOCUMENT)
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "docs")).mkdir()
            for number, (paragraphs, kind) in enumerate(zip(islice(texts, count), cycle(["md", "html", "docx"]))):
                write_document(folder / f"{number}.{kind}", list(paragraphs))
            floor = {"peer": "MarkItDown alone", "theirs": timed_process("-c", CONVERT, folder)[0]}
            command(
                f"`index build`, {count} documents",
                *SEARCHGYM,
                "index",
                "build",
                folder,
                f"--out={scratch}/index",
                **floor,
            )


def command_agents() -> None:
    """Beside the time that the same program takes only to start, once for each episode."""
    program = shlex.join([sys.executable, str(TESTS / "programs/mcp_client.py"), "plain"])
    starting = min(timed_process("-c", "import mcp.client.streamable_http")[0] for _ in range(3))
    for count in (2, 20):
        with tempfile.TemporaryDirectory() as scratch:
            options = f"--agent=command:{program}", f"--limit={count}", "--off-samples=1", f"--out={scratch}/run"
            floor = {"peer": "starting the program", "theirs": 2 * count * starting}
            command(f"`bench`, a `command:` agent, {2 * count} episodes", *SEARCHGYM, "bench", *options, **floor)


def advice() -> None:
    """Beside the `bench` that made the run. The agent is scripted, so that no model's time is counted."""
    for count in (500, 5_000):
        with tempfile.TemporaryDirectory() as scratch:
            run = Path(scratch, "run")
            questions = Path(scratch, "questions.jsonl")
            runs.write_records(questions, [{"question": q.text, "answers": q.answers} for q in question_mix(9)[:count]])
            task = f"--questions={questions}", f"--index={built_index('bm25')}"
            taken = command(
                f"`bench`, {count:,} questions", *SEARCHGYM, "bench", "--agent=exhaustive", *task, f"--out={run}"
            )
            for name, *options in (
                ["advise"],
                ["tune", f"--out={scratch}/gate"],
                ["check", f"--baseline={run}"],
                ["report"],
            ):
                command(
                    f"`{name}`, {count:,} questions", *SEARCHGYM, name, run, *options, peer="the `bench`", theirs=taken
                )


if __name__ == "__main__":
    run_cases(log_readers, documents, command_agents, advice)
