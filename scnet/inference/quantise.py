"""INT8 weights and activations, from the ranges that real images produce."""

import contextlib
import io
import logging
from collections.abc import Sequence

import nncf
import numpy as np
import onnx

# These nodes stay in float, because 8 bits are too coarse for coordinates: normalisation and
# decoding, which are outside /network/, and the heads' last layers. So does an encoder, whose
# activations have outliers.
_FLOAT = [r"^(?!/network/).*", r"^/network/heads\.\d+/(?!tower).*", r"^/network/encoder/.*"]


def quantise(model: onnx.ModelProto, samples: Sequence[np.ndarray]) -> onnx.ModelProto:
    """`model` with quantisation nodes, calibrated on letterboxed (H, W, 3) images."""
    nncf.set_log_level(logging.ERROR)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF imports it
    with contextlib.redirect_stdout(io.StringIO()):  # NNCF draws progress bars there
        return nncf.quantize(
            model,
            nncf.Dataset([{"image": pixels[None]} for pixels in samples]),
            subset_size=len(samples),
            ignored_scope=nncf.Scope(patterns=_FLOAT, validate=False),
        )
