"""Writes the fitted model as an ONNX graph. `src/local/weights.rs` computes the same graph."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fit import FAULTS, Floats, Model

OPSET = 17
IR_VERSION = 8


def graph(model: Model, faults: tuple[Floats, Floats], slope: float, offset: float) -> bytes:
    """`slope` and `offset` turn the model's logit into that of a calibrated score."""
    tables = {
        "weights": model.weights[:, None] * slope,
        "bias": np.array([model.bias * slope + offset]),
        "fault_weights": faults[0],
        "fault_biases": faults[1],
    }
    nodes = [
        helper.make_node("Gemm", ["features", "weights", "bias"], ["logit"]),
        helper.make_node("Sigmoid", ["logit"], ["score"]),
        helper.make_node("Gemm", ["features", "fault_weights", "fault_biases"], ["faults"]),
    ]

    def row(name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])

    constants = [numpy_helper.from_array(table.astype("f"), name) for name, table in tables.items()]
    inputs = [row("features", len(model.vocabulary))]
    outputs = [row("score", 1), row("faults", len(FAULTS))]
    network = helper.make_model(
        helper.make_graph(nodes, "edward-judge", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    onnx.checker.check_model(network, full_check=True)
    return bytes(network.SerializeToString())
