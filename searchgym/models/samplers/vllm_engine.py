"""Sampling with a vLLM engine in this process."""

import os
from collections.abc import Hashable, Iterable, Mapping
from inspect import signature
from itertools import count
from typing import Any

import torch

from searchgym.core.errors import InputError
from searchgym.models.loading import ModelFiles, context_length
from searchgym.models.renderer import Renderer
from searchgym.models.samplers.sampler import Request, Sample, Sampler
from searchgym.models.weights import require_all_received
from searchgym.support.launch import is_launched

# Episodes rarely need more, and an engine refuses to start if its cache cannot hold one sequence of full length.
_DEFAULT_CONTEXT = 16_384
_CPU_BLOCK_TOKENS = 32  # the fewest allowed. Only whole blocks are reused, and vLLM would make them of 128


class VllmSampler(Sampler):
    can_work_ahead = True

    def __init__(
        self, files: ModelFiles, renderer: Renderer, dtype: torch.dtype, max_context: int | None, **engine: Any
    ) -> None:
        # With the engine in a process of its own, weights would have to be pickled to reach it.
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        import vllm

        self.renderer = renderer
        self.context_length = min(
            max_context or _DEFAULT_CONTEXT * (2 if renderer.template.thinks else 1), context_length(files.config)
        )
        defaults = {
            "dtype": dtype,
            "max_model_len": self.context_length,
            "logprobs_mode": "processed_logprobs",  # after temperature, as the trainer computes them
            "generation_config": "vllm",
            "load_format": "safetensors",
            "distributed_executor_backend": _executor(engine),
            "enforce_eager": not torch.cuda.is_available(),
        }
        if not torch.cuda.is_available():
            defaults["block_size"] = _CPU_BLOCK_TOKENS
        if unknown := engine.keys() - {*signature(vllm.LLM).parameters, *signature(vllm.EngineArgs).parameters}:
            raise InputError(f"vLLM has no engine argument {min(unknown)!r}")
        self._llm = vllm.LLM(str(files.folder), **defaults | engine)
        self._may_sleep = bool(engine.get("enable_sleep_mode"))
        self._numbers = count()
        self._keys: dict[str, Hashable] = {}
        self._names: dict[Hashable, str] = {}
        self._finished: dict[Hashable, Sample | Exception] = {}

    def submit(self, request: Request) -> None:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        name = self._names[request.key] = str(next(self._numbers))
        self._keys[name] = request.key
        parameters = SamplingParams(
            **request.parameters(self.renderer.end_ids), output_kind=RequestOutputKind.FINAL_ONLY
        )
        self._llm.llm_engine.add_request(name, {"prompt_token_ids": list(request.ids)}, parameters)

    def collect(self) -> list[tuple[Hashable, Sample | Exception]]:
        while not self._finished and self.work_ahead():
            pass
        finished = list(self._finished.items())
        self._finished.clear()
        return finished

    def work_ahead(self) -> bool:
        if not self._keys:
            return False
        for output in self._llm.llm_engine.step():
            if output.finished and output.request_id in self._keys:
                key = self._keys.pop(output.request_id)
                del self._names[key]
                self._finished[key] = _sample(output.outputs[0])
        return True

    def cancel(self, key: Hashable) -> None:
        self._finished.pop(key, None)
        if name := self._names.pop(key, None):
            del self._keys[name]
            self._llm.llm_engine.abort_request([name])

    def load_weights(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        asleep = self._may_sleep and self._llm.llm_engine.is_sleeping()
        if asleep:
            torch.cuda.empty_cache()
            self._llm.wake_up(tags=["weights"])
        self._reload(weights)
        if asleep:
            self._llm.wake_up()
        # New weights leave the old ones' keys and values in the prefix cache.
        self._llm.reset_prefix_cache()

    def _reload(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        """vLLM only logs a weight that it was not sent, and after sleep that weight is garbage."""
        model: Any = self._llm.apply_model(lambda model: model)[0]
        missing = {name for name, _ in model.named_parameters()}
        load = model.load_weights

        def load_and_note(weights: Iterable[tuple[str, torch.Tensor]]) -> set[str] | None:
            loaded: set[str] | None = load(weights)
            missing.difference_update(set(missing) if loaded is None else loaded)  # some models do not say
            return loaded

        model.load_weights = load_and_note
        try:
            self._llm.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
        finally:
            del model.load_weights
        if self._llm.model_config.quantization is None:  # which adds weights of its own
            require_all_received(missing)

    def sleep(self) -> None:
        if self._may_sleep:
            self._llm.sleep(level=2)


def _executor(engine: Mapping[str, Any]) -> str:
    if torch.distributed.is_initialized() and is_launched():
        return "external_launcher"
    return "mp" if engine.get("tensor_parallel_size", 1) > 1 else "uni"


def _sample(output: Any) -> Sample | Exception:
    if output.finish_reason not in ("stop", "length"):
        return RuntimeError(f"vLLM ended the request with {output.finish_reason!r}")
    logprobs = [options[token].logprob for options, token in zip(output.logprobs, output.token_ids, strict=True)]
    return Sample(list(output.token_ids), logprobs, output.finish_reason)
