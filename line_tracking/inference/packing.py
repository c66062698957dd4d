"""Linear layers on oneDNN's packed weights, which about double a CPU's throughput."""

import ctypes
import platform

import torch
from torch import nn

TYPICAL_ROWS = 256


class PackedLinear(nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.ops.mkldnn._reorder_linear_weight(weight.detach(), TYPICAL_ROWS))
        self.bias = bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")

    def then_silu(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "swish", [], "")

    def then_times(self, inputs: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise.binary(inputs, factors, self.weight, self.bias, "mul")


def can_pack(weight: torch.Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    if weight.dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32


def pack_linear_layers(model: nn.Module) -> None:
    """Swap the layers in place. Only for architectures that call their layers and never read the weights."""
    for name, layer in list(model.named_children()):
        if type(layer) is nn.Linear and can_pack(layer.weight):
            setattr(model, name, PackedLinear(layer.weight, layer.bias))
        else:
            pack_linear_layers(layer)


def return_freed_memory() -> None:
    """glibc keeps what is freed, such as the unpacked weights, which would nearly double a model's memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
