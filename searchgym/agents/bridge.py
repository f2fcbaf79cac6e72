"""Between the runner, which asks for turns, and an agent that calls `search` from a loop of its own."""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from searchgym.agents.agent import Chat, NoAnswer, Output
from searchgym.core.call_formats import read_calls
from searchgym.core.records import Hit, Step
from searchgym.core.replies import Call, Reply
from searchgym.core.thoughts import without_thought

# A call from a thread or task that the agent started waits this long for others, which then share its turn.
SECONDS_FOR_SIBLINGS = 0.025


class EpisodeOver(BaseException):
    """Raised by `search` once the turn budget is spent. It is no `Exception`, so that frameworks do not retry it."""


class SearchResult(str):
    """The passages as text, or why the search was refused. `hits` has them one by one."""

    hits: tuple[Hit, ...]


class Bridge:
    """Carries turns from the agent's threads to the runner, and their steps back."""

    def __init__(self, chat: Chat) -> None:
        assert chat.settings is not None
        self.can_search = "search" in chat.settings.budgets
        self.work: Future[Any] | None = None  # the agent's whole run
        self._chat = chat
        self._tags = chat.settings.tags
        # A probe starts the agent afresh, and answers its first calls from the record.
        self._replayed = [step for step in chat.steps if step.action == "search"]
        self._lock = threading.Lock()
        self._wanted: Future[Reply] | None = None  # by the runner, while it waits for a turn
        self._unsent: list[tuple[Call, Future[Step | None]]] = []
        self._is_complete = False  # whether those make a whole turn
        self._in_play: list[Future[Step | None]] = []
        self._ending: Reply | Exception | None = None
        self._is_over = False

    def next_turn(self, last_turn: Sequence[Step] = ()) -> Future[Reply]:
        """Give the agent the results of its last turn, and wait for another."""
        wanted: Future[Reply] = Future()
        with self._lock:
            for waiting, step in zip(self._in_play, last_turn, strict=False):
                _settle(waiting, step)
            self._in_play = []
            self._wanted = wanted
            self._offer()
        return wanted

    def ask(self, query: object) -> Future[Step | None]:
        """The call's step, or None once the episode is over. It is not played before `send`."""
        waiting: Future[Step | None] = Future()
        with self._lock:
            if self._replayed or self._is_over:
                waiting.set_result(self._replayed.pop(0) if self._replayed else None)
            else:
                self._unsent.append((Call("search", str(query)), waiting))
                self._is_complete = False
        return waiting

    def send(self, latest: Future[Step | None]) -> None:
        """Close the turn, unless another call has joined it since `latest`, in which case that one will."""
        with self._lock:
            if self._unsent and self._unsent[-1][1] is latest:
                self._is_complete = True
                self._offer()

    def search_from_thread(self, query: object, may_have_siblings: bool) -> Step | None:
        waiting = self.ask(query)
        if may_have_siblings:
            time.sleep(SECONDS_FOR_SIBLINGS)
        self.send(waiting)
        return waiting.result()

    async def search(self, query: object, may_have_siblings: bool) -> Step | None:
        waiting = self.ask(query)
        try:
            await asyncio.sleep(SECONDS_FOR_SIBLINGS if may_have_siblings else 0)
        finally:
            self.send(waiting)
        return await asyncio.wrap_future(waiting)

    def finish(self, work: Future[Any]) -> None:
        with self._lock:
            self._ending = self._ending_of(work)
            self._offer()

    def _ending_of(self, work: Future[Any]) -> Reply | Exception:
        if work.cancelled():
            return RuntimeError("the agent was cancelled")
        if error := work.exception():
            return error if isinstance(error, Exception) else RuntimeError(f"the agent raised {error!r}")
        answer = work.result()
        if answer is None:
            return NoAnswer()
        said = answer.text if isinstance(answer, Output) else answer
        if isinstance(said, str) and self._is_a_lost_search(said):
            return RuntimeError(
                "the agent's answer is a call of search that was never carried out. "
                "Its model's server may need a tool parser, such as vLLM's --tool-call-parser"
            )
        if isinstance(answer, Output):
            return answer.as_reply(self._chat, is_answer=True)
        if isinstance(answer, str | int | float):
            return self._tags.answering(str(answer))
        return TypeError(f"the agent returned {type(answer).__name__}, not text")

    def _is_a_lost_search(self, answer: str) -> bool:
        """Graded as an answer, it would show an agent that chose not to search."""
        if not self.can_search or self._chat.steps:
            return False
        _, calls = read_calls(without_thought(answer))
        return any("search" in call.name for call in calls)

    def _offer(self) -> None:
        if self._wanted is None:
            return
        if self._unsent and (self._is_complete or self._ending is not None):
            turn: Reply | Exception = self._tags.calling([call for call, _ in self._unsent])
            self._in_play = [waiting for _, waiting in self._unsent]
            self._unsent = []
        elif self._ending is not None:
            turn = self._ending
        else:
            return
        _settle(self._wanted, turn)
        self._wanted = None

    def close(self) -> None:
        with self._lock:
            self._is_over = True
            for waiting in [*self._in_play, *(waiting for _, waiting in self._unsent)]:
                _settle(waiting, None)
        if self.work is not None:
            self.work.cancel()


def _settle(future: Future[Any], outcome: object) -> None:
    with suppress(InvalidStateError):  # whoever waited for it has given up
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def result_of(step: Step | None) -> SearchResult:
    if step is None:
        raise EpisodeOver
    passages = "\n\n".join(f"{hit.title}\n{hit.text}" for hit in step.hits) or "Nothing matched."
    result = SearchResult(f"{step.refusal} Answer from what you know." if step.refusal else passages)
    result.hits = step.hits
    return result
