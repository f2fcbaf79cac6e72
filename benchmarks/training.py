"""One GRPO update against TRL's GRPOTrainer on SmolLM2-135M-Instruct, with long rollouts of unequal length.

Both sides get the same real passages, model and precision. Each update runs in its own process, for its peak memory.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time

import torch
from harness import built_index, peak_mib, question_mix, report

from searchgym.core.episode import Episode
from searchgym.envs.task import Task, advance
from searchgym.models.loading import ModelFiles, default_device, resolve_dtype
from searchgym.training.batching import Example
from searchgym.training.distributed import ProcessGroup
from searchgym.training.learner import Learner
from searchgym.training.loss import advantages
from searchgym.training.recipe import Update

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROUP = 8
NATIVE_DTYPE = str(resolve_dtype("auto", default_device())).removeprefix("torch.")


def scripted_groups(count: int, seed: int) -> list[list[Episode]]:
    """Conversations with 0 to 3 searches. Each thinks and asks in its own words, so siblings share only the prompt."""
    rng = random.Random(seed)
    task = Task.load(question_mix(seed)[:count], built_index("bm25"))
    groups = []
    for question in task.questions:
        words = question.text.split()
        groups = [*groups, []]
        for number in range(GROUP):
            episode = task.episode(question)
            for turn in range(number % 4 + 1):
                thought = " ".join(rng.choices(words, k=16))
                query = " ".join(rng.sample(words, min(5, len(words))))
                action = (
                    f"<answer>{question.answers[0]}</answer>" if turn == number % 4 else f"<search>{query}</search>"
                )
                advance([episode], [f"<think>{thought}</think>{action}"], task.retriever)
            groups[-1].append(episode)
    return groups


def rollouts(options: argparse.Namespace) -> list[list[Example]]:
    """No group has equal rewards, so searchgym gets no rollouts to skip."""
    renderer = ModelFiles.find(MODEL).renderer("inline")
    rewards = [0, 1, 0, 1, 1, 0, 1, 1]
    groups = [
        [Example(*renderer.transcript(episode.prompt, episode.steps, episode.settings)) for episode in group]
        for group in scripted_groups(options.groups, options.seed)
    ]
    for group in groups:
        for example, advantage in zip(group, advantages(rewards), strict=True):
            example.advantage = advantage
    return groups


def our_update(groups: list[list[Example]], options: argparse.Namespace):
    settings = Update(dtype=options.dtype, gradient_checkpointing=options.checkpointing)
    learner = Learner(ModelFiles.find(MODEL), settings, ProcessGroup(default_device()))
    return learner.update


def trl_inputs(examples: list[Example], device: torch.device) -> dict[str, torch.Tensor]:
    """Padded as TRL pads them: prompts on the left, completions on the right."""
    from trl.trainer.utils import pad

    def padded(rows, side="right"):
        return pad([torch.tensor(row) for row in rows], padding_side=side).to(device)

    prompts = [example.ids[: example.targets[0]] for example in examples]
    completions = [example.ids[example.targets[0] :] for example in examples]
    return {
        "prompt_ids": padded(prompts, "left"),
        "prompt_mask": padded([[1] * len(ids) for ids in prompts], "left"),
        "completion_ids": padded(completions),
        "completion_mask": padded([[1] * len(ids) for ids in completions]),
        "tool_mask": padded([example.mask[example.targets[0] :] for example in examples]),
        "advantages": torch.tensor([example.advantage for example in examples], device=device),
    }


def trl_trainer(model: str, **settings):
    import datasets
    import trl

    config = trl.GRPOConfig(
        tempfile.mkdtemp(),
        report_to=[],
        use_cpu=not torch.cuda.is_available(),
        model_init_kwargs={"dtype": torch.float32},
        **settings,
    )
    prompts = datasets.Dataset.from_dict({"prompt": ["unused"] * 64})
    trainer = trl.GRPOTrainer(model, lambda completions, **_: [0.0] * len(completions), config, train_dataset=prompts)
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = config.gradient_accumulation_steps
    return trainer


def trl_update(groups: list[list[Example]], options: argparse.Namespace):
    batch = options.trl_batch
    trainer = trl_trainer(
        MODEL,
        bf16=options.dtype == "bfloat16",
        gradient_checkpointing=options.checkpointing,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=len(groups) * GROUP // batch,
    )
    if options.checkpointing:
        trainer.model.activation_checkpointing_enable({"use_reentrant": False})
    optimizer = trainer.create_optimizer()

    def update(groups: list[list[Example]]) -> None:
        # TRL pads a whole generation batch at once, and then splits it.
        inputs = trl_inputs([example for group in groups for example in group], trainer.model.device)
        for start in range(0, len(inputs["advantages"]), batch):
            part = {name: values[start : start + batch] for name, values in inputs.items()}
            trainer.compute_loss(trainer.model, part | {"num_items_in_batch": inputs["tool_mask"].sum()}).backward()
        torch.nn.utils.clip_grad_norm_(trainer.model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return update


def peak_gib() -> float:
    return torch.cuda.max_memory_allocated() / 2**30 if torch.cuda.is_available() else peak_mib() / 1024


def time_update(options: argparse.Namespace) -> None:
    groups = rollouts(options)
    update = {"searchgym": our_update, "trl": trl_update}[options.side](groups, options)
    update([groups[0][:1]])  # allocates the optimiser's state
    start = time.perf_counter()
    update(groups)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    tokens = sum(len(example.ids) for group in groups for example in group)
    print(json.dumps([time.perf_counter() - start, peak_gib(), tokens]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=1, help="of 8 rollouts, in the update")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dtype", default=NATIVE_DTYPE, choices=["float32", "bfloat16"])
    parser.add_argument("--checkpointing", action=argparse.BooleanOptionalAction, default=True, help="TRL's default")
    parser.add_argument("--trl-batch", type=int, default=8, help="TRL's default")
    parser.add_argument("--side", choices=["searchgym", "trl"], help="time only this side's update")
    options = parser.parse_args()
    if options.side:
        time_update(options)
        return
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, *sys.argv, "--side", side]).splitlines()[-1])
        for side in ("searchgym", "trl")
    )
    report(f"Update, {ours[2]:,} tokens", ours[0], "s", "TRL's GRPOTrainer", theirs[0], 1024 * ours[1])
    report("Update, peak memory", ours[1], "GiB", "TRL's GRPOTrainer", theirs[1], 1024 * ours[1])


if __name__ == "__main__":
    main()
