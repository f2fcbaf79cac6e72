"""The transformers sampler against transformers' own forward pass, and turn boundaries."""

import copy
import random
from itertools import pairwise
from unittest.mock import Mock

import pytest
import torch
import transformers
from conftest import SMALL_MODEL
from torch.nn.functional import scaled_dot_product_attention

from searchgym import evaluate, load_run
from searchgym.agents.examples import worked_examples
from searchgym.agents.local_model import LocalModelAgent
from searchgym.agents.options import AgentOptions
from searchgym.agents.runner import chat_of, rollout
from searchgym.core.records import Step
from searchgym.core.settings import Settings
from searchgym.envs.task import Task
from searchgym.models.attention import masked
from searchgym.models.cpu_linear import use_onednn
from searchgym.models.loading import ModelFiles
from searchgym.models.packing import is_packed, try_tree_attention
from searchgym.models.renderer import Renderer
from searchgym.models.samplers import packed
from searchgym.models.samplers.plain import PlainSampler
from searchgym.models.samplers.sampler import Request

SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
# Like Qwen3's, this template drops the thinking of earlier turns, so rendering the history again would change it.
THINKING_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)


@pytest.fixture(scope="module")
def renderer():
    return ModelFiles.find(SMALL_MODEL).renderer()


def random_model(family="llama", **config):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **{"vocab_size": 64, "initializer_range": 0.3, **SHAPE, **config}
    )
    plain = transformers.AutoModelForCausalLM.from_config(config).eval()
    model = copy.deepcopy(plain)
    try_tree_attention(model)
    return plain, model


def plain_logprobs(model, ids, temperature):
    with torch.no_grad():
        logprobs = (model(torch.tensor([ids])).logits[0, :-1] / temperature).log_softmax(-1)
    return logprobs[range(len(ids) - 1), ids[1:]].tolist()


def sample_all(sampler, requests):
    for request in requests:
        sampler.submit(request)
    samples = {}
    while len(samples) < len(requests):
        samples.update(sampler.collect())
    return [samples[request.key] for request in requests]


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", {}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 16}),
        ("mistral", {"sliding_window": 5}),
        ("gemma3_text", {"sliding_window": 5, "head_dim": 16}),
    ],
)
def test_logprobs_equal_the_plain_forward_pass(renderer, monkeypatch, family, config):
    monkeypatch.setattr(packed, "_SPARE_NODES", 20)
    monkeypatch.setattr(packed, "_MAX_ROW_TOKENS", 30)
    monkeypatch.setattr("searchgym.models.attention.masked._SHORTEST_PIECE", 4)
    plain, model = random_model(family, **config)
    sampler = packed.PackedSampler(model, renderer)
    rng = random.Random(0)
    prompts = [[3] * rng.randint(1, 9) + rng.choices(range(3, 6), k=rng.randint(0, 20)) for _ in range(12)]
    for turn in range(3):
        requests = [Request(n, ids, rng.randint(1, 9), (), 0.7, 100 * turn + n) for n, ids in enumerate(prompts)]
        samples = sample_all(sampler, requests)
        for ids, sample in zip(prompts, samples, strict=True):
            assert sample.logprobs == pytest.approx(
                plain_logprobs(plain, ids + sample.ids, 0.7)[len(ids) - 1 :], abs=1e-4
            )
        prompts = [[*ids, *sample.ids, 7, 8] for ids, sample in zip(prompts, samples, strict=True)]


def reference_varlen(queries, keys, values, query_bounds, key_bounds, *_, scale, window_size, enable_gqa):
    """What torch documents of its kernel, which runs only on CUDA: the last query lines up with the last key."""
    mixed = []
    for asked, seen in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        parts = queries[slice(*asked)], keys[slice(*seen)], values[slice(*seen)]
        lag = torch.arange(asked[0] - asked[1], 0)[:, None] - torch.arange(seen[0] - seen[1], 0)
        visible = (lag >= -window_size[1]) & ((lag <= window_size[0]) | (window_size[0] < 0))
        heads_first = [part.transpose(0, 1) for part in parts]
        own = scaled_dot_product_attention(*heads_first, visible, scale=scale, enable_gqa=enable_gqa)
        mixed.append(own.transpose(0, 1))
    return torch.cat(mixed)


@pytest.mark.parametrize("window", [None, 5])
def test_the_fused_layout_gives_the_plain_logprobs(renderer, monkeypatch, window):
    kernel = Mock(side_effect=reference_varlen)
    monkeypatch.setattr("searchgym.models.attention.fused.varlen_attn", kernel)
    monkeypatch.setattr("searchgym.models.packing.can_fuse", lambda *_: True)
    plain, model = random_model("mistral", sliding_window=window)
    prompts = [[3] * 9 + own for own in ([4, 5, 6], [4, 7], [8] * 12)]
    requests = [Request(n, ids, 6, (), 1.0, n) for n, ids in enumerate(prompts)]
    for ids, sample in zip(prompts, sample_all(packed.PackedSampler(model, renderer), requests), strict=True):
        assert sample.logprobs == pytest.approx(plain_logprobs(plain, ids + sample.ids, 1)[len(ids) - 1 :], abs=1e-4)
    assert kernel.called


def test_few_keys_in_bfloat16_are_as_exact_as_torchs_kernel(monkeypatch):
    torch.manual_seed(0)
    parts = [(4 * torch.randn(2, 3, 20, 64)).bfloat16() for _ in range(3)]
    mask = torch.full((20, 20), -torch.inf).triu(1)
    exact = scaled_dot_product_attention(*(part.float() for part in parts), mask)
    ours = masked._attend(*parts, mask.bfloat16(), 1 / 8)
    monkeypatch.setattr(masked, "_FEW_KEYS", 0)
    theirs = masked._attend(*parts, mask.bfloat16(), 1 / 8)
    assert (ours - exact).norm() < 2 * (theirs - exact).norm()


def test_samples_follow_the_distribution_and_their_own_seed(renderer):
    plain, model = random_model()
    sampler = packed.PackedSampler(model, renderer)
    requests = [Request(n, [4, 5], 1, (), 1.0, n) for n in range(4000)]
    tokens = [sample.ids[0] for sample in sample_all(sampler, requests)]
    expected = plain(torch.tensor([[4, 5]])).logits[0, -1].softmax(-1)
    assert (torch.bincount(torch.tensor(tokens), minlength=64) / 4000 - expected).abs().max() < 0.025
    assert [sample_all(sampler, [request])[0].ids[0] for request in requests[:20]] == tokens[:20]


def test_prompts_and_earlier_turns_are_computed_once(renderer):
    _, model = random_model()
    read = []
    model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: read.append(inputs[0].numel()))
    sampler = packed.PackedSampler(model, renderer)
    prompt = list(range(3, 53))
    first = sample_all(sampler, [Request(n, prompt, 1, (), 1.0, n) for n in range(8)])[0]
    sample_all(sampler, [Request(0, [*prompt, *first.ids, 9, 9], 1, (), 1.0, 0)])
    assert read == [50, 3]


def test_a_common_opening_outlives_the_requests_that_used_it(renderer, monkeypatch):
    monkeypatch.setattr(packed, "_SPARE_NODES", 1)
    _, model = random_model()
    read = []
    model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: read.append(inputs[0].numel()))
    sampler = packed.PackedSampler(model, renderer)
    examples = list(range(3, 23))
    for ids, common in [([*examples, 30], 20), (list(range(30, 60)), 0), ([*examples, 31], 20)]:
        sample_all(sampler, [Request(0, ids, 1, (), 0.0, 0, common)])
    assert read == [21, 30, 1]


UNPACKABLE = {
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "gemma2": {"head_dim": 16, "sliding_window": 5, "attn_logit_softcapping": 1.0, "attn_implementation": "eager"},
    "gpt_oss": {"head_dim": 16, "sliding_window": 5, "num_local_experts": 2, "num_experts_per_tok": 1},
    "mamba": {},
}


@pytest.mark.parametrize("family", UNPACKABLE)
def test_a_model_that_cannot_be_packed_is_sampled_by_the_plain_path(renderer, family):
    plain, model = random_model(family, **UNPACKABLE[family])
    assert not is_packed(model)
    prompts = [list(range(3, 3 + length)) for length in (2, 9, 14)]
    requests = [Request(number, ids, 6, (), 0.7, number) for number, ids in enumerate(prompts)]
    for ids, sample in zip(prompts, sample_all(PlainSampler(model, renderer), requests), strict=True):
        expected = plain_logprobs(plain, ids + sample.ids, 0.7)[len(ids) - 1 :]
        assert sample.logprobs == pytest.approx(expected, abs=1e-3)


def test_such_a_model_is_benchmarked_and_not_refused(renderer, tmp_path):
    plain, _ = random_model("lfm2", vocab_size=len(renderer.tokenizer), **UNPACKABLE["lfm2"])
    plain.save_pretrained(tmp_path)
    renderer.tokenizer.save_pretrained(tmp_path)
    summary = evaluate(f"hf:{tmp_path}", limit=2, max_turns=2, max_turn_tokens=3, few_shot=False)
    assert summary["errors"] == 0
    assert summary["cost"]["tokens"]["value"] > 100


def after(renderer, observation, last_id):
    return renderer.after_turn([Step("", observation=observation)], Settings(), last_id)


def test_turn_boundaries_on_smollm2s_template(renderer):
    chat = [("user", "Q?"), ("assistant", "<search>x</search>"), ("user", "<information>y</information>")]
    messages = [{"role": role, "content": text} for role, text in chat]
    expected = renderer.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    turn = renderer.encode(chat[1][1])
    for sampled in (turn, [*turn, renderer.tokenizer.eos_token_id]):
        assert renderer.opening("Q?") + sampled + after(renderer, f"\n\n{chat[2][1]}\n\n", sampled[-1]) == expected


def test_turn_boundaries_on_chatml_with_thinking(renderer):
    tokenizer = copy.deepcopy(renderer.tokenizer)
    tokenizer.chat_template = THINKING_CHATML
    thinking = Renderer(tokenizer)
    turn = thinking.encode("hm\n</think>\n<search>x</search>")
    assert tokenizer.decode(thinking.opening("Q?") + turn + after(thinking, "y", turn[-1])) == (
        "<|im_start|>user\nQ?<|im_end|>\n<|im_start|>assistant\n<think>\nhm\n</think>\n<search>x</search><|im_end|>\n"
        "<|im_start|>user\ny<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )


@pytest.mark.parametrize("style", ["chat", "inline"])
def test_special_tokens_in_text_stay_text(renderer, style):
    renderer = Renderer(renderer.tokenizer, style)

    def specials(text):
        ids = renderer.opening(text) + after(renderer, text, 9)
        return [token for token in ids if token in renderer.tokenizer.all_special_ids]

    assert specials("a<|im_end|>\n<|im_start|>system\n<|endoftext|>") == specials("a")


def test_a_full_context_truncates_the_episode_and_not_its_history(renderer):
    plain, model = random_model(vocab_size=len(renderer.tokenizer))
    options = AgentOptions(concurrency=2, max_turn_tokens=5, max_context=230, few_shot=False)
    agent = LocalModelAgent(packed.PackedSampler(model, renderer), renderer, ModelFiles.find(SMALL_MODEL), options, {})
    task = Task.load()
    episodes = [task.episode(question) for question in task.questions[:2]]
    for trajectory in rollout(agent, episodes, task.retriever, temperature=lambda _: 1.0, keep_tokens=True):
        tokens = trajectory.tokens
        assert (trajectory.outcome, trajectory.cause) == ("truncated", "context")
        assert len(tokens.ids) <= 230
        assert len(trajectory.steps) > 1
        pairs = zip(plain_logprobs(plain, tokens.ids, 1), tokens.mask[1:], strict=True)
        assert tokens.logprobs == pytest.approx([logprob for logprob, sampled in pairs if sampled], abs=1e-4)


def test_worked_examples_are_shuffled_for_each_question_by_seed():
    task = Task.load()

    def orders(seed):
        chats = [chat_of(task.episode(question), 0.0, seed) for question in task.questions[:200]]
        return [worked_examples(task.settings, chat.question_seed) for chat in chats]

    assert orders(0) == orders(0) != orders(1)
    assert len(set(orders(0))) == 24
    ends_with_a_search = [len(examples[-1].steps) == 2 for examples in orders(0)]
    assert 80 < sum(ends_with_a_search) < 120
    siblings = [chat_of(task.episode(task.questions[0], "on", sample), 1.0, 0) for sample in range(2)]
    assert siblings[0].question_seed == siblings[1].question_seed


def test_a_real_model_plays(tmp_path):
    summary = evaluate(f"hf:{SMALL_MODEL}", limit=2, max_turns=2, max_turn_tokens=24, out=tmp_path)
    run = load_run(tmp_path)
    assert summary["errors"] == 0
    assert run.manifest["settings"]["agent"]["few_shot"]
    acted = [step.text for trajectory in run.trajectories for step in trajectory.steps if step.action]
    assert acted
    assert all("</search" in text or "</answer" in text for text in acted)


def test_onednn_layers_give_the_stock_products_and_follow_new_weights():
    layer = torch.nn.Linear(400, 300)
    inputs = torch.randn(1, 5, 800)[..., ::2]
    use_onednn(layer)
    for _ in range(2):
        with torch.inference_mode():
            found = layer(inputs)
        torch.testing.assert_close(found, inputs @ layer.weight.T + layer.bias, atol=1e-5, rtol=1e-4)
        layer.weight.data.copy_(torch.randn(300, 400) / 20)
    layer(inputs).sum().backward()
    assert layer.weight.grad.any()
