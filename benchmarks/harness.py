"""What the speed benchmarks share: their data, a stopwatch, servers on loopback, and one way to print a result.

The data folder holds corpus.jsonl.gz and questions/NAME.jsonl; docs/speed.md says what they are.
"""

import os
import random
import resource
import signal
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import searchgym
from searchgym.support.files import cache_folder, file_fingerprint

HERE = Path(__file__).parent
MIX = ("nq", "hotpotqa", "2wikimultihopqa", "musique", "popqa")


def data_folder() -> Path:
    if "SEARCHGYM_TEST_DATA" not in os.environ:
        sys.exit("Skipped: set SEARCHGYM_TEST_DATA to the data folder that docs/speed.md describes.")
    return Path(os.environ["SEARCHGYM_TEST_DATA"])


def question_mix(seed: int = 0) -> list[searchgym.Question]:
    """The first 2,000 questions of five data sets, shuffled."""
    questions = [q for name in MIX for q in searchgym.load_questions(data_folder() / f"questions/{name}.jsonl")[:2000]]
    random.Random(seed).shuffle(questions)
    return questions


def built_index(backend: str, corpus: Path | None = None) -> Path:
    corpus = corpus or data_folder() / "corpus.jsonl.gz"
    folder = cache_folder() / "benchmarks" / f"{backend}-{file_fingerprint(corpus)}"
    return folder if folder.exists() else searchgym.build_index(corpus, folder, backend)


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_mib(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss / 1024


def report(
    name: str, ours: float, unit: str, peer: str = "", theirs: float | None = None, peak: float | None = None
) -> None:
    """Print a Markdown table row. The ratio is above 1 where searchgym does better."""
    ratio = "" if theirs is None else f"{ours / theirs if unit.endswith('/s') else theirs / ours:.2f}x"
    shown = [
        "" if value is None else f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
        for value in (ours, theirs)
    ]
    print(f"| {name} | {shown[0]} | {peer} | {shown[1]} | {ratio} | {peak or peak_mib():,.0f} |", flush=True)


def timed_process(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak MiB of a Python command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def command(name: str, *arguments: object, peer: str = "", theirs: float | None = None, repeats: int = 1) -> float:
    taken, peak = sorted(timed_process(*arguments) for _ in range(repeats))[repeats // 2]
    report(name, taken, "s", peer, theirs, peak)
    return taken


def run_cases(*cases: Callable[[], None]) -> None:
    """Run the cases named on the command line, or all, each in a process of its own, for its peak memory."""
    by_name = {case.__name__: case for case in cases}
    if len(sys.argv) == 2:
        by_name[sys.argv[1]]()
        return
    for name in sys.argv[1:] or by_name:
        subprocess.run([sys.executable, sys.argv[0], name], check=True)


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(*command: object, ready: str = "/docs", env: dict[str, str] | None = None) -> Iterator[str]:
    """Run a Python command that takes `--port`, and yield its address once the route `ready` answers."""
    url = f"http://127.0.0.1:{(port := unused_port())}"
    arguments = [sys.executable, *map(str, command), "--port", str(port)]
    process = subprocess.Popen(arguments, stdout=sys.__stderr__, env=os.environ | (env or {}), start_new_session=True)
    try:
        for _ in range(3_000):
            if process.poll() is not None:
                raise RuntimeError(f"{command} ended with status {process.returncode}")
            with suppress(OSError), urllib.request.urlopen(url + ready, timeout=5):
                break
            time.sleep(0.1)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the server and any workers that it started
        process.wait()
