"""Train SmolLM2-135M on the places world with each method, print the table, and draw docs/places.svg. It resumes.

    python benchmarks/smol_places.py --board runs/mine.json [RUN ...]
    . .venv-vllm/env.sh && python benchmarks/smol_places.py --board runs/mine.json combined-vllm

Each run is `searchgym train smol-places --method METHOD --seed SEED` on one core. The runs of a seed share its warm
start. A run that is on the board is not made again, so with the published board this only prints and draws.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from msgspec import structs
from scoreboard import Scoreboard, table
from toy_table import picture

import searchgym
from searchgym import runs
from searchgym.evaluation.report import charts
from searchgym.support.files import locked
from searchgym.training.loop import train
from searchgym.training.recipe import load_recipe

RECIPE = "smol-places"
SEEDS = (0, 1, 2)
# `train` would benchmark each shared model again for every run that starts from it.
NO_BENCHMARKS = "data.test_limit=1"
TRAINING_QUESTIONS_FOR_THE_GATE = 600  # beside the dev questions, since a promise of two points takes many


@dataclass(frozen=True)
class Run:
    row: str
    method: str
    seed: int = 0
    sampler: str = "transformers"


RUNS = {
    **{f"{method}-{seed}": Run(method, method, seed) for seed in SEEDS for method in ("combined", "grpo")},
    "saas-0": Run("saas", "saas"),
    "bapo-0": Run("bapo", "bapo"),
    "combined-vllm": Run("combined, through vLLM", "combined", sampler="vllm"),
}


@dataclass(frozen=True)
class Experiment:
    out: Path
    board: Scoreboard

    def test(self, name: str, agent: str) -> None:
        data = load_recipe(RECIPE).data
        if name not in self.board.read():
            benchmark(agent, self.out / "tests" / name, questions=data.test, limit=data.test_limit)
            self.board.add(name, self.out / "tests" / name)

    def warm_model(self, seed: int) -> Path:
        model = self.out / f"warm-{seed}/model"
        with locked(self.out / f"warm-{seed}.lock", wait=True):
            if not model.exists():
                train(RECIPE, model.parent, seed, ["steps=0", NO_BENCHMARKS])
            self.test(f"warm-{seed}", f"hf:{model}")
        return model

    def play(self, name: str) -> None:
        run = RUNS[name]
        recipe = load_recipe(
            RECIPE, [f"seed={run.seed}", f"rollout.sampler={run.sampler}", NO_BENCHMARKS], [run.method]
        )
        train(structs.replace(recipe, model=str(self.warm_model(run.seed)), warm_start=None), self.out / name)
        self.test(name, f"hf:{self.out / name}/model")

    def gate(self) -> None:
        """The rival that needs no training: `searchgym tune` on GRPO's model."""
        self.play("grpo-0")
        questions = searchgym.load_questions("places:train")[:TRAINING_QUESTIONS_FOR_THE_GATE]
        questions += searchgym.load_questions("places:dev")
        benchmark(f"hf:{self.out}/grpo-0/model", self.out / "gate-fit", questions=questions)
        if not (self.out / "gate").exists():
            searchgym.tune(self.out / "gate-fit", self.out / "gate")
        self.test("gate", f"controller:{self.out}/gate")


def benchmark(agent: str, folder: Path, **options) -> None:
    if not runs.is_complete(folder):
        searchgym.evaluate(agent, out=folder, **options)


def show(board: Scoreboard, drawing: Path) -> None:
    names = {"after the warm start": [f"warm-{seed}" for seed in SEEDS]}
    for name, run in RUNS.items():
        names.setdefault(run.row, []).append(name)
    results = board.rows(names | {"grpo behind a gate": ["gate"]})
    print(table(RECIPE, results))
    panels = [charts.accuracy_against_searches(results, metric) for metric in ("accuracy", "reliability")]
    drawing.write_text(picture(list(results), panels), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*(name for name in RUNS if "vllm" not in name), "gate"])
    parser.add_argument("--out", type=Path, default=Path("runs/smol-places"))
    parser.add_argument("--board", type=Path, default=Path(__file__).parent / "results/smol-places.json")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--picture", type=Path, default=Path("docs/places.svg"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    experiment = Experiment(options.out.resolve(), Scoreboard(options.board))
    missing = [name for name in options.names if name not in experiment.board.read()]
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        list(pool.map(experiment.play, [name for name in missing if name != "gate"]))
        if "gate" in missing:
            pool.submit(experiment.gate).result()
    show(experiment.board, options.picture)


if __name__ == "__main__":
    main()
