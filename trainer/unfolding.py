"""Turns an exported network back into one that can be trained. Export folds each batch norm into its convolution."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from stillyou.errors import UsageError

PAST = "training"  # the key of a `Past` in an ONNX file's metadata
STORED = "/stored"  # ends the name of a weight that is kept in FP16
WEIGHT_SIZE = 0.1  # where Muon leaves a filter's weights. Before a batch norm, their size sets how fast they turn


class Past(msgspec.Struct):
    """What a network has learnt from. A card must still credit it when the network is trained further."""

    pictures: int
    seconds: float
    sets: dict[str, int]


def past_of(path: Path) -> Past:
    return _past(onnx.load(path), path)


def _past(model: onnx.ModelProto, path: Path) -> Past:
    notes = {note.key: note.value for note in model.metadata_props}
    if PAST not in notes:
        raise UsageError(f'{path}: "start_from" needs a pack from `stillyou export`, version 0.2.0 or later.')
    return msgspec.json.decode(notes[PAST], type=Past)


def read(path: Path, network: nn.Module) -> tuple[dict[str, Any], Past]:
    """A state with which `network` answers as the file does. Of the layers that only training uses, hints start at zero
    and the others as they are."""
    past = _past(model := onnx.load(path), path)
    stored = {tensor.name.removesuffix(STORED): tensor for tensor in model.graph.initializer}
    weights = {name: torch.tensor(numpy_helper.to_array(tensor)).float() for name, tensor in stored.items()}
    state = {
        name: weights.get(name, tensor * (not name.startswith("hints.")))
        for name, tensor in network.state_dict().items()
    }
    unlike = UsageError(f'{path}: "start_from" needs the same [network]. Its card gives the widths and depths.')
    if any(state[name].shape != tensor.shape for name, tensor in network.state_dict().items()):
        raise unlike
    norms = {name for name, layer in network.named_modules() if isinstance(layer, nn.BatchNorm2d)}
    for _, name, bias_name in (node.input for node in model.graph.node if node.op_type == "Conv"):
        if name not in state:
            raise unlike
        if bias_name in state:
            continue
        weight, bias = weights[name], weights[bias_name]
        norm = name.removesuffix("0.weight") + "1"  # as in `layers.convolution`
        norms.discard(norm)
        gain = WEIGHT_SIZE / weight.flatten(1).square().mean(1).sqrt().clamp(min=1e-6)
        state[name] = weight * gain[:, None, None, None]
        state |= {f"{norm}.weight": 1 / gain, f"{norm}.bias": bias, f"{norm}.running_var": torch.ones_like(bias)}
    if norms:
        raise unlike
    return state, past


@torch.no_grad()
def settle(network: nn.Module, see_batch: Callable[[], object]) -> None:
    """Give each batch norm the statistics of a batch, and the scale and shift with which it answers as before."""

    def adopt(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
        slope = norm.weight / (norm.running_var + norm.eps).sqrt()
        norm.bias += slope * (mean - norm.running_mean)
        norm.weight.copy_(slope * (variance + norm.eps).sqrt())
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    hooks = [layer.register_forward_pre_hook(adopt) for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    see_batch()
    for hook in hooks:
        hook.remove()
