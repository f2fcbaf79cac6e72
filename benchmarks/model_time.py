"""The time that users wait for a model: `bench` beside three other engines, and a whole GRPO step beside TRL.

    python benchmarks/model_time.py bench                  # after `make test-vllm` has built vLLM
    python benchmarks/model_time.py step --model FOLDER    # a model that smol-places has trained

Each side has a process of its own, and its start-up is not timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from unittest import mock

import torch
import transformers
from harness import HERE, peak_mib, report, seconds, serving
from msgspec import structs
from peer_samplers import ContinuousSampler, GenerateSampler
from training import NATIVE_DTYPE

import searchgym
from searchgym import runs
from searchgym.agents.catalog import opened_agent
from searchgym.agents.local_model import LocalModelAgent
from searchgym.agents.options import AgentOptions
from searchgym.models.loading import ModelFiles
from searchgym.training.loop import Loop, train
from searchgym.training.recipe import load_recipe

GRANITE = "ibm-granite/granite-4.0-350m"
ENGINES = ("searchgym", "vLLM", "continuous batching", "transformers serve")
DTYPE = getattr(torch, NATIVE_DTYPE)
CACHE_SHARE = 0.25  # of the free memory, for transformers' paged cache
TURN_TOKENS = 128


def product_rate() -> float:
    """Floating-point operations a second, in a large matrix product on all cores."""
    size = 2_048
    left, right = torch.randn(2, size, size, dtype=DTYPE)
    return 2 * size**3 / seconds(lambda: left @ right, 9)


@contextmanager
def measured() -> Iterator[dict]:
    """The seconds taken, and the operations in linear layers. A backward pass has twice those of a forward one."""
    figures = {"operations": 0}

    def count(module, inputs, output) -> None:
        if isinstance(module, torch.nn.Linear):
            figures["operations"] += 2 * module.in_features * output.numel() * (3 if output.requires_grad else 1)

    with torch.nn.modules.module.register_module_forward_hook(count):
        start = time.perf_counter()
        yield figures
        figures |= {"seconds": time.perf_counter() - start, "peak": peak_mib()}


def open_engine(name: str, stack: ExitStack):
    options = AgentOptions(max_turn_tokens=TURN_TOKENS, max_context=4_096, dtype=NATIVE_DTYPE)
    if name == "continuous batching":
        files = ModelFiles.find(GRANITE)
        renderer = files.renderer()
        model = transformers.AutoModelForCausalLM.from_pretrained(files.folder, dtype=DTYPE)
        agent = LocalModelAgent(
            ContinuousSampler(model, renderer, CACHE_SHARE), renderer, files, options, {"name": name}
        )
        stack.callback(agent.close)
        return agent
    if name == "transformers serve":
        batching = "--continuous-batching", f"--cb-max-memory-percent={CACHE_SHARE}"
        command = "-m", "transformers.cli.transformers", "serve", GRANITE, *batching, f"--dtype={NATIVE_DTYPE}"
        url = stack.enter_context(serving(*command, "--host=127.0.0.1", ready="/health"))
        options = AgentOptions(max_turn_tokens=TURN_TOKENS, base_url=f"{url}/v1", concurrency=32)
    kind = {"searchgym": "hf", "vLLM": "vllm", "transformers serve": "openai"}[name]
    return stack.enter_context(opened_agent(f"{kind}:{GRANITE}", options))


def time_bench(options: argparse.Namespace) -> dict:
    questions = searchgym.load_questions("atlas")
    with ExitStack() as stack, tempfile.TemporaryDirectory() as scratch:
        agent = open_engine(options.side, stack)
        searchgym.evaluate(agent, questions[-1:], "atlas", off_samples=1)
        with measured() as figures:
            searchgym.evaluate(agent, questions, "atlas", limit=options.questions, off_samples=1, out=f"{scratch}/run")
        played = runs.read_trajectories(Path(scratch, "run"))
        if any(episode.failed for episode in played):
            raise RuntimeError(f"{options.side} failed on an episode")
        return figures | {"searches": sum(episode.searches for episode in played), "tokens": written_tokens(played)}


def written_tokens(played) -> int:
    return sum(episode.usage.completion_tokens for episode in played)


def step_recipe(options: argparse.Namespace):
    # Our second step is timed, since the first also validates. So small a learning rate leaves it TRL's policy.
    changes = ["steps=2", "update.learning_rate=1e-9", "data.test_limit=1", "data.validation_limit=1"]
    recipe = load_recipe("smol-places", [*changes, f"rollout.questions={options.questions}"], ["grpo"])
    return structs.replace(recipe, model=options.model, warm_start=None)


def time_our_step(options: argparse.Namespace) -> dict:
    steps = []
    take_step = Loop._take_step

    def timed(loop: Loop) -> None:
        with measured() as figures:
            take_step(loop)
        steps.append(figures | {name: loop.entry[name] for name in ("searches", "zero_variance")})

    with mock.patch.object(Loop, "_take_step", timed), tempfile.TemporaryDirectory() as scratch:
        train(step_recipe(options), scratch)
    return steps[-1]


def time_trls_step(options: argparse.Namespace) -> dict:
    """TRL has no tag protocol, so our environments play it, on its own model's `generate`."""
    import trl

    from searchgym.integrations.trl import TagRollouts
    from searchgym.training.splits import Splits

    recipe = step_recipe(options)
    settings = recipe.rollout
    files = ModelFiles.find(recipe.model)
    renderer = files.renderer()
    searches = []

    class Rollouts(TagRollouts):
        def _synced(self, trainer):
            limits = AgentOptions(concurrency=settings.concurrency, max_context=settings.max_context)
            return LocalModelAgent(GenerateSampler(trainer.model, renderer), renderer, files, limits, {})

        def reward(self, trajectory, **columns):
            searches.extend(played.searches for played in trajectory)
            return super().reward(trajectory, **columns)

    questions = Splits.of(recipe).at(settings.questions, settings.questions, recipe.seed)
    rollouts = Rollouts(questions=questions, index="places", **recipe.environment)
    with tempfile.TemporaryDirectory() as scratch:
        config = trl.GRPOConfig(
            scratch,
            max_steps=1,
            num_generations=settings.group_size,
            per_device_train_batch_size=settings.group_size,
            gradient_accumulation_steps=settings.questions,
            temperature=settings.temperature,
            gradient_checkpointing=False,
            bf16=torch.bfloat16 == DTYPE,
            model_init_kwargs={"dtype": torch.float32},
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            report_to=[],
        )
        dataset = rollouts.dataset()
        trainer = trl.GRPOTrainer(recipe.model, rollouts.reward, config, train_dataset=dataset, rollout_func=rollouts)
        with measured() as figures:
            trainer.train()
    return figures | {"searches": fmean(searches)}


def run_side(side: str) -> dict:
    command = [sys.executable, *sys.argv, "--side", side]
    if side == "vLLM":
        command = ["bash", "-c", '. "$0" && shift && python "$@"', HERE.parent / ".venv-vllm/env.sh", *command]
    figures = json.loads(subprocess.check_output(command).splitlines()[-1])
    print(side, figures, file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=["bench", "step"])
    parser.add_argument("--model", help="for `step`")
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--side", choices=[*ENGINES, "TRL"], help="time only this one")
    options = parser.parse_args()
    if options.work == "step" and not options.model:
        parser.error("`step` needs --model")
    if options.side:
        timer = time_bench if options.work == "bench" else time_trls_step if options.side == "TRL" else time_our_step
        print(json.dumps(timer(options)))
        return
    rate = product_rate()
    ours = run_side("searchgym")
    share = ours["operations"] / ours["seconds"] / rate
    name = (
        f"`{options.work}`, {options.questions} questions, at {share:.0%} of {rate / 1e9:.0f} GFLOPS in {NATIVE_DTYPE}"
    )
    for peer in ENGINES[1:] if options.work == "bench" else ["TRL"]:
        report(name, ours["seconds"], "s", peer, run_side(peer)["seconds"], ours["peak"])


if __name__ == "__main__":
    main()
