import warnings

import gymnasium as gym
import numpy as np
import pytest
from conftest import run_python
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import searchgym
from searchgym import InputError, Question

IDS = [name for name in gym.registry if name.startswith("searchgym/")]
ODD_QUESTIONS = [
    Question(str(n), text, ["x"]) for n, text in enumerate(["東京タワー?", "😀 \x00 \u202e?", "lone \ud800"])
]
TURNS = [
    "<search>東京 Tagus</search>",
    "nonsense",
    "<answer>x</answer>",
    "<search>Douro</search>",
    "<answer>idk</answer>",
]


@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize("odd", [False, True])
def test_check_env_gives_no_warning(name, odd, corpus):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(name, **({"questions": ODD_QUESTIONS, "index": corpus} if odd else {}))
        check_env(env.unwrapped)
        env.reset(seed=1)
        assert env.step(env.action_space.sample())[0] in env.observation_space


def play(envs):
    results = [envs.reset(seed=3)]
    for step in range(12):
        results.append(envs.step([TURNS[(step * (n + 1) + n) % len(TURNS)] for n in range(envs.num_envs)]))
    envs.close()
    return results


@pytest.mark.parametrize("autoreset", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_all_vector_environments_agree(mode, autoreset, corpus):
    options = {"num_envs": 3, "questions": ODD_QUESTIONS, "index": corpus}
    native = play(gym.make_vec(IDS[0], autoreset_mode=autoreset, **options))
    other = play(gym.make_vec(IDS[0], vectorization_mode=mode, vector_kwargs={"autoreset_mode": autoreset}, **options))
    assert "東京タワー stands" in native[1][0][0]
    for ours, theirs in zip(native, other, strict=True):
        assert ours[0] == theirs[0]
        assert data_equivalence(ours, theirs, exact=True)


def test_an_open_index_reaches_spawned_workers(corpus):
    options = {"questions": ODD_QUESTIONS, "index": searchgym.open_index(corpus)}
    envs = gym.make_vec(IDS[0], 2, "async", {"context": "spawn"}, **options)
    assert "Tōkyō 😀" in play(envs)[1][0][0]


def test_one_retrieval_a_step(corpus):
    calls = []

    class Counting:
        def search(self, queries, k):
            calls.append(list(queries))
            return searchgym.open_index(corpus).search(queries, k)

    envs = gym.make_vec(IDS[0], 4, questions=ODD_QUESTIONS, index=Counting())
    envs.reset(seed=0)
    envs.step(["<search>a</search>", "<answer>x</answer>", "<search>b</search>", "?"])
    assert calls == [["a", "b"]]


def test_resetting_some_environments():
    envs = gym.make_vec(IDS[0], 2, autoreset_mode=AutoresetMode.DISABLED)
    envs.reset(options={"question_id": ["test-1", "test-2"]})
    before = envs.step(["<answer>x</answer>", "<search>Lisbon</search>"])[0]
    with pytest.raises(InputError, match="reset"):
        envs.step(["?", "?"])
    after, info = envs.reset(options={"reset_mask": np.array([True, False]), "question_id": "test-5"})
    assert (after[1], info["question_id"][0], info["_steps"].tolist()) == (before[1], "test-5", [True, False])


def test_reset_names_a_missing_question():
    with pytest.raises(InputError, match="no question has the id 'q7'"):
        gym.make(IDS[0]).reset(options={"question_id": "q7"})


def test_render(capsys):
    env = gym.make(IDS[0], render_mode="ansi")
    env.reset(seed=0)
    env.step("<search>Lisbon</search>")
    assert "[assistant]\n<search>Lisbon</search>\n\n[user]\n<information>" in env.render()
    env = gym.make(IDS[0], render_mode="human")
    env.reset(seed=0)
    env.step("\x1b[2J")
    shown = capsys.readouterr().out
    assert "Question:" in shown
    assert "\x1b" not in shown


def test_a_first_step_loads_nothing_heavy():
    searchgym.open_index("atlas")
    result = run_python(
        "import sys, gymnasium, searchgym\n"
        "env = gymnasium.make('searchgym/SearchOn-v0'); env.reset(); env.step('<search>Lisbon</search>')\n"
        "print(sorted({'torch', 'numba', 'bm25s', 'jnius'} & set(sys.modules)))"
    )
    assert result.stdout == "[]\n", result.stderr
