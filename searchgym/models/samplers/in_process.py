"""What the two samplers on transformers share: the requests in progress, drawing tokens, and knowing when to stop."""

import random
from abc import abstractmethod
from array import array
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor

from searchgym.models.cpu_linear import use_onednn
from searchgym.models.loading import context_length
from searchgym.models.renderer import Renderer
from searchgym.models.samplers.sampler import Request, Sample, Sampler
from searchgym.models.weights import require_all_received

_LONGEST_STOP_TOKENS = 16


@dataclass(eq=False, slots=True)
class Running:
    request: Request
    unread: list[int]  # the tokens that the model has yet to be run on
    rng: random.Random | None
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    path: "array[int]" = field(default_factory=lambda: array("q"))  # in the packed sampler's tree
    cache: Any = None  # the plain sampler's


class InProcessSampler(Sampler):
    def __init__(self, model: Any, renderer: Renderer) -> None:
        use_onednn(model)
        self.model = model
        self.renderer = renderer
        self.context_length = context_length(model.config.get_text_config())
        self.running: dict[Hashable, Running] = {}
        self._may_end_stop = cache(lambda token, stop: any(text[-1] in renderer.decode((token,)) for text in stop))
        self.sleep()

    @abstractmethod
    def step(self) -> Sequence[Running]:
        """Sample one token for some of the running requests, and return those."""

    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        missing = {name for name, _ in self.model.named_parameters()}
        for name, value in weights:
            self.model.get_parameter(name).data.copy_(value)
            missing.discard(name)
        require_all_received(missing)
        self.sleep()

    def submit(self, request: Request) -> None:
        rng = random.Random(request.seed) if request.temperature else None
        self.running[request.key] = Running(request, request.ids, rng)

    def cancel(self, key: Hashable) -> None:
        self.running.pop(key, None)

    def collect(self) -> list[tuple[Hashable, Sample | Exception]]:
        finished: list[tuple[Hashable, Sample | Exception]] = []
        with torch.inference_mode():
            while self.running and not finished:
                for running in self.step():
                    stopped = self._has_stopped(running)
                    if stopped or len(running.ids) >= running.request.max_tokens:
                        del self.running[running.request.key]
                        sample = Sample(running.ids, running.logprobs, "stop" if stopped else "length")
                        finished.append((running.request.key, sample))
        return finished

    def _has_stopped(self, running: Running) -> bool:
        token = running.ids[-1]
        stop = running.request.stop
        if token in self.renderer.end_ids:
            return True
        if not self._may_end_stop(token, stop):
            return False
        tail = self.renderer.decode(tuple(running.ids[-_LONGEST_STOP_TOKENS:]))
        return any(text in tail for text in stop)


def add_tokens(stepped: Sequence[Running], logprobs: Tensor, row_of: Sequence[int]) -> None:
    """Draw each request's next token from its row of `logprobs`."""
    rows = torch.tensor(row_of, device=logprobs.device)
    tokens = _draw(logprobs, rows, [running.rng.random() if running.rng else -1.0 for running in stepped])
    for running, token, logprob in zip(stepped, tokens.tolist(), logprobs[rows, tokens].tolist(), strict=True):
        running.ids.append(token)
        running.logprobs.append(logprob)
        running.unread = [token]


def _draw(logprobs: Tensor, rows: Tensor, uniforms: list[float]) -> Tensor:
    """Each request inverts the distribution with its own number, so its neighbours do not sway it. -1 means greedy."""
    if max(uniforms) < 0:
        return logprobs.argmax(-1)[rows]
    numbers = torch.tensor(uniforms, device=logprobs.device)
    totals = logprobs.exp().cumsum(-1)[rows]
    tokens = torch.searchsorted(totals, (numbers * totals[:, -1]).clamp(min=1e-30)[:, None])[:, 0]
    tokens = tokens.clamp(max=totals.shape[1] - 1)
    return tokens if min(uniforms) >= 0 else torch.where(numbers < 0, logprobs.argmax(-1)[rows], tokens)
