"""Quicker linear layers for sampling on an x86 CPU in float32.

There torch multiplies with MKL, which on a few rows can take twice as long as oneDNN. Half precision goes to oneDNN
already.
"""

import torch
from torch import Tensor, nn

_FEWEST_WEIGHTS = 100_000  # below this, oneDNN takes longer to plan a product than MKL does to make it


class _OneDnnLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # this operator has no backward pass
            return super().forward(inputs)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def use_onednn(model: nn.Module) -> None:
    """The layers keep their weights, so that new ones can be copied in as before."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and _gains(layer.weight):
            layer.__class__ = _OneDnnLinear


def _gains(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= _FEWEST_WEIGHTS
