"""Whole commands, from process start: start-up, loading each format, `bench`, `audit` and `report`."""

import csv
import json
import random
import shutil
import tempfile
import time
from pathlib import Path

import psutil
from harness import built_index, command, data_folder, question_mix, report, run_cases, seconds, serving, timed_process

import searchgym
from searchgym.data.corpora import Corpus

FIRST_STEP = "import gymnasium as g, searchgym; e = g.make('searchgym/SearchOn-v0'); e.reset(); "
FIRST_STEP += "e.step('<search>Lisbon</search>')"


def start_up() -> None:
    floor = {
        "peer": "`import gymnasium`",
        "theirs": min(timed_process("-c", "import gymnasium")[0] for _ in range(3)),
        "repeats": 3,
    }
    timed_process("-c", "from searchgym.training.toy_model import toy_model; toy_model()")  # made once, on first use
    command("`import searchgym`", "-c", "import searchgym", **floor)
    with tempfile.TemporaryDirectory() as scratch:
        cold = f"import os; os.environ['SEARCHGYM_CACHE'] = {scratch!r}; {FIRST_STEP}"
        command("First step on atlas, empty cache", "-c", cold, **floor | {"repeats": 1})
        command("First step on atlas", "-c", FIRST_STEP, **floor)
        for name, arguments in {
            "--help": ["--help"],
            "play": ["play"],
            "data show": ["data", "show", "atlas"],
            "index search, Wikipedia": ["index", "search", built_index("bm25"), "Tagus"],
            "bench, one question": ["bench", "--agent=exhaustive", "--limit=1", f"--out={scratch}/run"],
            "report, one question": ["report", f"{scratch}/run"],
            "rescore, one question": ["rescore", f"{scratch}/run"],
            "index build, atlas": ["index", "build", "atlas", f"--out={scratch}/index"],
            "doctor": ["doctor"],
            "train, one toy step": [
                "train",
                "toy-grpo",
                "--set=steps=1",
                "--set=data.test_limit=1",
                f"--out={scratch}/toy",
            ],
            "demo": ["demo", f"--out={scratch}/demo.html"],
        }.items():
            command(
                f"`searchgym {name.partition(',')[0]}`{''.join(name.partition(',')[1:])}",
                "-m",
                "searchgym",
                *arguments,
                **floor | {"repeats": 1},  # a second time, a command would only resume
            )
    for name in ("serve", "openenv"):
        start = time.perf_counter()
        with serving("-m", "searchgym", name, "--index=atlas", ready="/health"):
            taken = time.perf_counter() - start
            resident = psutil.Process().children()[-1].memory_info().rss / 2**20
        report(f"`searchgym {name}`, until it answers", taken, "s", floor["peer"], floor["theirs"], resident)


def question_rows(count: int) -> list[dict]:
    """Real questions, with their words shuffled after the first pass so that no query is seen twice."""
    mix = question_mix(5)
    rng = random.Random(0)
    rows = []
    for number in range(count):
        question = mix[number % len(mix)]
        words = question.text.split()
        text = question.text if number < len(mix) else " ".join(rng.sample(words, len(words)))
        metadata = {name: question.metadata[name] for name in ("supporting_ids", "supporting_titles")}
        rows.append({"id": str(number), "question": text, "golden_answers": question.answers, "metadata": metadata})
    return rows


def write_jsonl(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def loading() -> None:
    import datasets
    import pyarrow.parquet

    datasets.disable_progress_bars()
    for count in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            rows = question_rows(count)
            files = {kind: Path(scratch, f"questions.{kind}") for kind in ("jsonl", "json", "csv", "parquet")}
            write_jsonl(files["jsonl"], rows)
            files["json"].write_text(json.dumps(rows))
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), files["parquet"])
            with files["csv"].open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(
                    [("question", "answer"), *((r["question"], r["golden_answers"][0]) for r in rows)]
                )
            for kind, path in files.items():
                reader = getattr(datasets.Dataset, f"from_{kind.removesuffix('l')}")
                theirs = seconds(
                    lambda reader=reader, path=path: list(reader(str(path), cache_dir=f"{scratch}/cache")), 1
                )
                ours = seconds(lambda path=path: searchgym.load_questions(path), 1)
                report(f"Loading {count:,} questions, {kind}", ours, "s", "`datasets`, to rows", theirs)
    corpus = data_folder() / "corpus.jsonl.gz"
    with tempfile.TemporaryDirectory() as scratch:
        theirs = seconds(lambda: list(datasets.Dataset.from_json(str(corpus), cache_dir=scratch)), 1)
    report("Reading the corpus", seconds(lambda: list(Corpus(corpus)), 1), "s", "`datasets`, to rows", theirs)


def page_seconds(path: Path) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        return seconds(lambda: (page.goto(path.as_uri()), page.wait_for_selector(".question")), 1)


def whole_runs() -> None:
    for count in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            questions = write_jsonl(Path(scratch, "questions.jsonl"), question_rows(count))
            run = Path(scratch, "run")
            bench = [
                "bench",
                "--agent=always-search",
                f"--questions={questions}",
                f"--index={built_index('bm25')}",
                f"--out={run}",
            ]
            taken = command(f"`bench`, {count:,} questions in both arms, with its report", "-m", "searchgym", *bench)
            command(
                f"`report`, {2 * count:,} episodes",
                "-m",
                "searchgym",
                "report",
                run,
                peer="the `bench` that made them",
                theirs=taken,
            )
            if shutil.which("chromium"):
                report(
                    f"Opening report.html, {2 * count:,} episodes",
                    page_seconds(run / "report.html"),
                    "s",
                )


def auditing() -> None:
    log = (data_folder() / "transcripts/r1searcher.jsonl").read_bytes()
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "log.jsonl").write_bytes(log * copies)
            floor, _ = timed_process(
                "-c", f"import json, searchgym; [json.loads(line) for line in open('{scratch}/log.jsonl')]"
            )
            name = f"`audit`, {len(log.splitlines()) * copies:,} transcripts"
            command(
                name,
                "-m",
                "searchgym",
                "audit",
                f"{scratch}/log.jsonl",
                f"--out={scratch}/run",
                peer="only parsing the JSON",
                theirs=floor,
            )


if __name__ == "__main__":
    run_cases(start_up, loading, whole_runs, auditing)
