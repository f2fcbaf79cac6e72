"""transformers' two ways of generating, as samplers, so that they play the very episodes that ours does."""

from contextlib import ExitStack

import torch
import transformers

from searchgym.models.loading import context_length
from searchgym.models.renderer import Renderer
from searchgym.models.samplers.sampler import Request, Sample, Sampler


class _PeerSampler(Sampler):
    """Neither is asked for log-probabilities, which ours always returns."""

    def __init__(self, model, renderer: Renderer) -> None:
        self.model = model
        self.renderer = renderer
        self.context_length = context_length(model.config)
        self.requests: dict[str, Request] = {}
        self._submitted = 0

    def submit(self, request: Request) -> None:
        self._submitted += 1
        self.requests[str(self._submitted)] = request

    def cancel(self, key) -> None:
        assert all(request.key is not key for request in self.requests.values())

    def load_weights(self, weights) -> None:
        raise NotImplementedError("it samples from the model that it was given")

    def _sample(self, request: Request, written: list[int]) -> Sample:
        """Without the padding that follows the end of the turn."""
        for length in range(1, min(len(written), request.max_tokens) + 1):
            ids = written[:length]
            if ids[-1] in self.renderer.end_ids or any(s in self.renderer.decode(tuple(ids)) for s in request.stop):
                return Sample(ids, [0.0] * length, "stop")
        return Sample(ids, [0.0] * length, "length")


class GenerateSampler(_PeerSampler):
    """One padded call of `generate` for each turn, as TRL makes without vLLM."""

    @torch.no_grad()
    def collect(self):
        requests = list(self.requests.values())
        self.requests.clear()
        tokenizer = self.renderer.tokenizer
        batch = tokenizer.pad({"input_ids": [r.ids for r in requests]}, padding_side="left", return_tensors="pt")
        output = self.model.generate(
            **batch.to(self.model.device),
            do_sample=True,
            temperature=requests[0].temperature,
            top_k=0,
            max_new_tokens=max(request.max_tokens for request in requests),
            stop_strings=list(requests[0].stop),
            tokenizer=tokenizer,
        )
        written = output[:, batch["input_ids"].shape[1] :].tolist()
        return [(request.key, self._sample(request, ids)) for request, ids in zip(requests, written, strict=True)]


class ContinuousSampler(_PeerSampler):
    """Greedy continuous batching, with its prefix sharing on. It has no stop strings, so it suits native tools."""

    def __init__(self, model, renderer: Renderer, cache_share: float) -> None:
        super().__init__(model, renderer)
        self._stack = ExitStack()
        generation = transformers.GenerationConfig(do_sample=False, eos_token_id=sorted(renderer.end_ids))
        batching = transformers.ContinuousBatchingConfig(max_memory_percent=cache_share)
        self._manager = self._stack.enter_context(
            model.continuous_batching_context_manager(generation, continuous_batching_config=batching)
        )

    def submit(self, request: Request) -> None:
        super().submit(request)
        self._manager.add_request(list(request.ids), str(self._submitted), request.max_tokens)

    def collect(self):
        result = self._manager.get_result()
        if result is None or result.error:
            raise RuntimeError(f"continuous batching failed: {result and result.error}")
        request = self.requests.pop(result.request_id)
        return [(request.key, self._sample(request, result.generated_tokens))]

    def close(self) -> None:
        self._stack.close()
