"""A network as one ONNX graph, from 8-bit pixels to final boxes. OpenVINO converts from it.

This is the only module that calls PyTorch's older, tracing ONNX exporter. That exporter is many
times quicker than the `dynamo` one, and a search exports every candidate.
"""

import io
import warnings

import onnx
import torch

from scnet.inference.deploy_model import DeployModel
from scnet.inference.runtime import PROPOSALS
from scnet.model.card import ModelCard
from scnet.model.network import SCNet

OPSET = 18  # the first with Mish

# Each class moves to a region of its own, so that one NMS never compares two classes.
_SELECTION = """
selection (float[1] threshold) => (float[found, 6] detections) {{
    one = Constant <value_ints = [1]> ()
    two = Constant <value_ints = [2]> ()
    zero = Constant <value_ints = [0]> ()
    box_column = Constant <value_int = 2> ()
    four = Constant <value_ints = [4]> ()
    most = Constant <value_ints = [{most}]> ()
    overlap = Constant <value_floats = [{iou:.6f}]> ()
    image_shape = Shape (image)
    longest_side = ReduceMax (image_shape)
    whole_spacing = Mul (longest_side, four)
    class_spacing = Cast <to = 1> (whole_spacing)
    real_labels = Cast <to = 1> (labels)
    label_column = Unsqueeze (real_labels, two)
    class_shift = Mul (label_column, class_spacing)
    apart = Add (boxes, class_shift)
    score_row = Unsqueeze (scores, one)
    selected = NonMaxSuppression (apart, score_row, most, overlap, threshold)
    kept = Gather <axis = 1> (selected, box_column)
    score_column = Unsqueeze (scores, two)
    kept_boxes = Gather <axis = 1> (boxes, kept)
    kept_scores = Gather <axis = 1> (score_column, kept)
    kept_labels = Gather <axis = 1> (label_column, kept)
    kept_rows = Concat <axis = 2> (kept_boxes, kept_scores, kept_labels)
    detections = Squeeze (kept_rows, zero)
}}
"""


def trace(network: SCNet) -> onnx.ModelProto:
    """The graph from `image` to the proposals, for one image of any padded size."""
    example = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)
    axes = {"image": {1: "height", 2: "width"}} | {name: {1: "cells"} for name in PROPOSALS}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # By default Mish becomes three nodes, which INT8 then quantises one by one.
        torch.onnx.register_custom_op_symbolic("aten::mish", lambda g, x: g.op("Mish", x), OPSET)
        torch.onnx.export(
            DeployModel(network).cpu(),
            (example,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["image"],
            output_names=list(PROPOSALS),
            dynamic_axes=axes,
        )
    model = onnx.load_from_string(file.getvalue())
    for output in model.graph.output:  # the tracer loses these sizes
        sizes = output.type.tensor_type.shape.dim
        sizes[0].dim_value = 1
        if output.name == "boxes":
            sizes[2].dim_value = 4
    return model


def add_selection(model: onnx.ModelProto, card: ModelCard) -> None:
    """Adds the input `threshold` and the output `detections`, after hard NMS within each class."""
    text = _SELECTION.format(most=card.max_detections, iou=card.nms_iou)
    selection = onnx.parser.parse_graph(text)
    model.graph.node.extend(selection.node)
    model.graph.input.extend(selection.input)
    model.graph.output.insert(0, selection.output[0])
