"""Copies weights between networks. Layers match by name, and share their leading channels."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from scnet.model.conv import ConvBlock
from scnet.model.head import Head
from scnet.model.sc_block import SCBlock

# The initial output scale of a block that the parent lacks, so that it starts near the identity.
# At 0, ReLU would pass it no gradient.
_NEW_BLOCK = 0.05

Pairs = tuple[list[int], list[int]]  # channel indices in the child, and their sources in the parent


def _pairs(child: Sequence[int], parent: Sequence[int]) -> Pairs:
    """Matches the leading channels of each part, so a concatenation keeps its meaning."""
    ours: list[int] = []
    theirs: list[int] = []
    starts = accumulate(child, initial=0), accumulate(parent, initial=0)
    for width, other, start, other_start in zip(child, parent, *starts, strict=False):
        ours += range(start, start + min(width, other))
        theirs += range(other_start, other_start + min(width, other))
    return ours, theirs


def _copy_conv(child: nn.Conv2d, parent: nn.Conv2d, rows: Pairs, columns: Pairs) -> None:
    """New inputs get zero weight in inherited outputs, so widening does not change the result."""
    taken = torch.zeros_like(child.weight[rows[0]])
    taken[:, columns[0]] = parent.weight[rows[1]][:, columns[1]]
    child.weight[rows[0]] = taken
    if child.bias is not None and parent.bias is not None:
        child.bias[rows[0]] = parent.bias[rows[1]]


def _copy_block(child: ConvBlock, parent: ConvBlock) -> None:
    rows = _pairs(child.outputs, parent.outputs)
    _copy_conv(child.conv, parent.conv, rows, _pairs(child.inputs, parent.inputs))
    theirs = parent.norm.state_dict()
    for name, value in child.norm.state_dict().items():
        if value.ndim:
            value[rows[0]] = theirs[name][rows[1]]


def _keep_box_sizes(child: Head, parent: Head) -> None:
    """If only one head has guided anchoring, move the size weights to or from its anchor layer."""
    weight, bias = child.predictor.weight, child.predictor.get_parameter("bias")
    if child.guide and not parent.guide:
        child.guide.shape.weight[:] = weight[2:4]
        child.guide.shape.get_parameter("bias")[:] = bias[2:4]
        weight[2:4], bias[2:4] = 0, 0
    elif parent.guide and not child.guide:
        shared = min(child.predictor.in_channels, parent.predictor.in_channels)
        weight[2:4, :shared] += parent.guide.shape.weight[:, :shared]
        bias[2:4] += parent.guide.shape.get_parameter("bias")


def _start_as_any_object(child: nn.Conv2d, parent: nn.Conv2d) -> None:
    """Start each class at the mean of the parent's classes, so a new one responds to objects."""
    shared = min(child.in_channels, parent.in_channels)
    child.weight[4:, :shared] += parent.weight[4:, :shared].mean(0)
    child.get_parameter("bias")[4:] = parent.get_parameter("bias")[4:].mean()


def _class_rows(classes: Sequence[str], parent_classes: Sequence[str]) -> Pairs:
    """The four box rows, and the rows of the classes that both know by name."""
    theirs = {name: 4 + index for index, name in enumerate(parent_classes)}
    shared = [(4 + index, theirs[name]) for index, name in enumerate(classes) if name in theirs]
    return [0, 1, 2, 3, *(row for row, _ in shared)], [0, 1, 2, 3, *(row for _, row in shared)]


@torch.no_grad()
def inherit(
    child: nn.Module, classes: Sequence[str], parent: nn.Module, parent_classes: Sequence[str]
) -> int:
    """Copy what fits from `parent` into `child`, and return how many layers got weights."""
    donors = dict(parent.named_modules())
    done: set[nn.Module] = set()
    layers = 0
    for name, module in child.named_modules():
        donor = donors.get(name)
        if module in done or donor is None:
            continue
        if isinstance(module, ConvBlock) and isinstance(donor, ConvBlock):
            done.update(module.modules())
            if module.conv.kernel_size == donor.conv.kernel_size:
                _copy_block(module, donor)
                layers += 1
        elif isinstance(module, SCBlock) and isinstance(donor, nn.Identity):
            if module.skip:
                module.combine.exit.norm.get_parameter("weight").fill_(_NEW_BLOCK)
        elif name.startswith("heads.") and isinstance(module, nn.Conv2d):
            assert isinstance(donor, nn.Conv2d)
            rows = _pairs([module.out_channels], [donor.out_channels])
            if name.endswith("predictor"):
                rows = _class_rows(classes, parent_classes)
                _start_as_any_object(module, donor)
            _copy_conv(module, donor, rows, _pairs([module.in_channels], [donor.in_channels]))
            layers += 1
        elif name == "encoder":
            done.update(module.modules())
            if getattr(child.spec, name) == getattr(parent.spec, name):
                module.load_state_dict(donor.state_dict())
                layers += 1
        elif name != "classifier" or list(classes) == list(parent_classes):
            layers += _copy_equal(module, donor)
    for name, module in child.named_modules():
        if isinstance(module, Head) and isinstance(donor := donors.get(name), Head):
            _keep_box_sizes(module, donor)
    return layers


def layer_count(network: nn.Module) -> int:
    """What `inherit` returns for a parent that has every layer."""
    if isinstance(network, ConvBlock) or hasattr(network, "projection"):
        return 1
    return bool(_own(network)) + sum(map(layer_count, network.children()))


def _own(module: nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)])


def _copy_equal(module: nn.Module, donor: nn.Module) -> bool:
    """Copy whole tensors of the same name and shape. For other layers, such as timm's."""
    theirs = _own(donor)
    fitting = [
        (value, theirs[name])
        for name, value in _own(module).items()
        if name in theirs and value.shape == theirs[name].shape
    ]
    for value, given in fitting:
        value.copy_(given)
    return bool(fitting)
