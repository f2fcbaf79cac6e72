"""Two-step episodes (search for the question, then answer) through each adapter, with the cache off unless said."""

import random
import statistics
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import gymnasium as gym
from harness import HERE, built_index, question_mix, report, run_cases, seconds, serving
from msgspec import structs
from plain_server import entries, open_searcher

import searchgym
from searchgym.envs import parallel_env, team_env

WIDTH = 64
COUNT = 1_088


def numbered(questions: list[searchgym.Question]) -> list[searchgym.Question]:
    return [structs.replace(question, id=str(number)) for number, question in enumerate(questions)]


def turns(question: searchgym.Question) -> tuple[str, str]:
    """Half of the answers are right. The rest are a part of the question, which the matcher has to work to reject."""
    answer = question.answers[0] if question.answers and int(question.id) % 2 else " ".join(question.text.split()[-2:])
    return f"<search>{question.text}</search>", f"<answer>{answer}</answer>"


def play_single(env, questions) -> None:
    for question in questions:
        env.reset(options={"question_id": question.id})
        for turn in turns(question):
            env.step(turn)


def play_vector(envs, questions, turns=turns) -> None:
    for start in range(0, len(questions), WIDTH):
        batch = questions[start : start + WIDTH]
        envs.reset(options={"question_id": [question.id for question in batch]})
        for actions in zip(*map(turns, batch), strict=True):
            envs.step(actions)


def rate(play, env, questions) -> float:
    """After a warm-up, one pass over questions not played before, so that no cache of scores or stems helps."""
    play(env, questions[: 2 * WIDTH])
    timed = questions[2 * WIDTH :][: (len(questions) // WIDTH - 2) * WIDTH]
    return len(timed) / seconds(lambda: play(env, timed), 1)


def against_skyrl(backend: str = "bm25") -> None:
    from skyrl_gym.envs.search.env import SearchEnv, SearchEnvConfig

    def play(question: searchgym.Question) -> None:
        extras = {"reward_spec": {"ground_truth": {"target": question.answers}}, "max_turns": 4}
        env = SearchEnv(SearchEnvConfig(search_url=f"{url}/retrieve"), extras)
        (search, answer) = turns(question)
        assert "Doc 1" in env.step(search)["observations"][0]["content"]
        env.step(answer)

    def search_in_process(query: str, topk: int, **_) -> tuple[dict, None]:
        return {"result": [entries(hits) for hits in their_index.search([query], topk)]}, None

    their_index = searchgym.open_index(built_index(backend), cache_size=0)  # or it would warm our cache of terms
    mix = numbered(question_mix())
    rates = defaultdict(list)
    task = {"questions": mix, "index": searchgym.open_index(built_index(backend), cache_size=0)}
    env = gym.make("searchgym/SearchOn-v0", **task)
    envs = gym.make_vec("searchgym/SearchOn-v0", WIDTH, **task)
    with serving(HERE / "plain_server.py", built_index("lucene")) as url, ThreadPoolExecutor(16) as pool:
        list(pool.map(play, mix[-1000:]))  # lets Java compile its hot code
        # The sides take turns, so that a slow spell of the machine falls on both.
        for start in range(0, 3 * 2 * COUNT, 2 * COUNT):
            first = mix[start : start + COUNT]
            second = mix[start + COUNT : start + 2 * COUNT]
            rates["serial"].append(rate(lambda _, batch: list(map(play, batch)), None, first))
            rates["16 threads"].append(rate(lambda _, batch: list(pool.map(play, batch)), None, second))
            with mock.patch("skyrl_gym.tools.search.call_search_api", search_in_process):
                rates["on our index"].append(rate(lambda _, batch: list(map(play, batch)), None, first))
            rates["Single"].append(rate(play_single, env, first))
            rates["Vector"].append(rate(play_vector, envs, second))
    for adapter, peer in (("Single", "serial"), ("Single", "on our index"), ("Vector", "16 threads")):
        ours = statistics.median(rates[adapter])
        theirs = statistics.median(rates[peer])
        report(f"{adapter} environment, {backend}", ours, "episodes/s", f"skyrl-gym, {peer}", theirs)
    found = zip(mix, task["index"].search([question.text for question in mix], 3), strict=True)
    shares = [len({hit.id for hit in hits} & set(q.supporting_ids)) / len(set(q.supporting_ids)) for q, hits in found]
    print(f"{backend}: recall@3 is {statistics.mean(shares):.3f} on {len(mix):,} questions")


def against_skyrl_on_lucene() -> None:
    """In a process of its own, so that the other back end has not filled the cache of scores."""
    against_skyrl("lucene")


def against_bare_retrievers() -> None:
    import bm25s
    import Stemmer

    mix = numbered(question_mix(2))
    index = searchgym.open_index(built_index("bm25"), cache_size=0)
    queries = [question.text for question in mix]
    passages = [f"{p.title}\n{p.text}" for p in index.store]
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("porter"), "show_progress": False}
    bare = bm25s.BM25(k1=0.9, b=0.4, backend="numba", corpus=passages)
    bare.index(bm25s.tokenize(passages, **options), show_progress=False)

    def bare_search(texts: list[str]) -> None:
        bare.retrieve(bm25s.tokenize(texts, return_ids=False, **options), k=3, n_threads=-1, show_progress=False)

    bare_search(queries[:64])
    bare_rate = len(queries) / seconds(lambda: bare_search(queries))
    vector = rate(play_vector, gym.make_vec("searchgym/SearchOn-v0", WIDTH, questions=mix, index=index), mix)
    report("Vector environment", vector, "episodes/s", "bare bm25s (numba), queries alone", bare_rate)
    report(
        "Embedded BM25, queries alone",
        len(queries) / seconds(lambda: index.search(queries)),
        "queries/s",
        "bare bm25s (numba)",
        bare_rate,
    )

    rng = random.Random(0)
    later = numbered(question_mix(3))[:1_024]

    def overlapping(question: searchgym.Question) -> tuple[str, str]:
        """Each of a question's eight rollouts sends one of three wordings."""
        return f"<search>{' '.join(question.text.split()[rng.randrange(3) :])}</search>", turns(question)[1]

    cached = gym.make_vec("searchgym/SearchOn-v0", WIDTH, questions=later, index=built_index("bm25"))
    grouped = rate(
        lambda envs, batch: play_vector(envs, batch, overlapping), cached, [q for q in later for _ in range(8)]
    )
    report(
        "Vector environment, GRPO-like traffic, cache on",
        grouped,
        "episodes/s",
        "bare bm25s (numba), queries alone",
        bare_rate,
    )

    searcher = open_searcher(str(built_index("lucene")))

    def pyserini_search() -> None:
        found = searcher.batch_search(queries[:2_000], [str(n) for n in range(2_000)], 3, threads=2)
        assert [hit.lucene_document.get("raw") for hits in found.values() for hit in hits]

    report(
        "Vector environment",
        vector,
        "episodes/s",
        "Pyserini `batch_search`, queries alone",
        2_000 / seconds(pyserini_search),
    )


def other_faces() -> None:
    """Each beside the single Gymnasium environment, on a small corpus and a large one."""
    from openenv.core import GenericEnvClient

    def play_parallel(env, questions) -> None:
        for question in questions[::8]:
            env.reset(options={"question_id": question.id})
            for turn in turns(question):
                env.step(dict.fromkeys(env.agents, turn))

    def play_team(env, questions) -> None:
        for question in questions:
            env.reset(options={"question_id": question.id})
            for turn in (turns(question)[0], "<handover></handover>", turns(question)[1]):
                env.step(turn)

    def play_control(env, questions) -> None:
        for question in questions:
            env.reset(options={"question_id": question.id})
            env.step(0), env.step(1)

    def play_remote(client, questions) -> None:
        for question in questions:
            client.reset()
            for turn in turns(question):
                client.step({"text": turn})

    for size, source, questions in (
        ("atlas", "atlas", searchgym.load_questions("atlas:train")),
        ("Wikipedia", built_index("bm25"), question_mix(4)),
    ):
        questions = numbered(questions)
        task = {"questions": questions, "index": searchgym.open_index(source, cache_size=0)}
        parts = iter(questions[start : start + 448] for start in range(0, 2_688, 448))
        single = rate(play_single, gym.make("searchgym/SearchOn-v0", **task), next(parts))
        with (
            serving("-m", "searchgym", "openenv", "--index", source, ready="/health") as url,
            GenericEnvClient(base_url=url).sync() as client,
        ):
            adapters = {
                "Vector": (play_vector, gym.make_vec("searchgym/SearchOn-v0", WIDTH, **task)),
                "PettingZoo parallel, 8 seats": (play_parallel, parallel_env(arms=["on"] * 8, **task)),
                "PettingZoo team": (play_team, team_env(**task)),
                "SearchControl": (play_control, gym.make("searchgym/SearchControl-v0", **task)),
                "OpenEnv, one session": (play_remote, client),
            }
            for name, (play, env) in adapters.items():
                report(f"{name}, {size}", rate(play, env, next(parts)), "episodes/s", "single environment", single)


if __name__ == "__main__":
    run_cases(against_skyrl, against_skyrl_on_lucene, against_bare_retrievers, other_faces)
