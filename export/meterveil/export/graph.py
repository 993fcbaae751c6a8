"""Turns a torch releaser into an ONNX graph with explicit state and a free batch size."""

import logging
import warnings

import onnx
import torch

from meterveil.core.releaser import INPUT_NAMES, OUTPUT_NAMES
from meterveil.core.slot_inputs import SLOT_INPUT_SIZE
from meterveil.training.recipe import StepReleaser


def export_graph(releaser: StepReleaser) -> bytes:
    sizes = (SLOT_INPUT_SIZE, releaser.noise_size, releaser.state_size)
    meters = torch.export.Dim("meters")
    # The exporter remarks on its own internals; the check against torch is what counts.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            releaser.eval(),
            tuple(torch.full((3, size), 0.5) for size in sizes),
            input_names=INPUT_NAMES,
            output_names=OUTPUT_NAMES,
            dynamic_shapes=tuple({0: meters} for _ in sizes),
            dynamo=True,
            external_data=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The annotations hold stack traces, with the paths of the machine that exported.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    return bytes(model.SerializeToString())
