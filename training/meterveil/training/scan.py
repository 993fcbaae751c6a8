"""A loop over slots that exports as one ONNX Scan, whatever the number of slots."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Tensors = Sequence[Tensor]


class Scan(nn.Module):
    def __init__(self, step: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]) -> None:
        """`step` takes a carry and one slot's inputs, and gives the next carry and outputs."""
        super().__init__()
        self.step, self.name = step, step.__qualname__

    def forward(self, carry: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        return self.step(carry, inputs)

    def over_slots(self, carry: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """Slots are the first axis of the inputs and of the outputs."""
        if torch.onnx.is_in_onnx_export():
            return self._node_without_body(carry, inputs)
        steps = []
        for slot in zip(*inputs, strict=True):
            carry, outputs = self(carry, slot)
            steps.append(outputs)
        return carry, [torch.stack(output) for output in zip(*steps, strict=True)]

    def _node_without_body(self, carry: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """Our exporter swaps the name for a graph. Torch's own scan fails on a free batch size."""
        _, outputs = self(carry, [each[0] for each in inputs])
        shapes = [tuple(each.shape) for each in carry]
        shapes += [(inputs[0].shape[0], *each.shape) for each in outputs]
        results = torch.onnx.ops.symbolic_multi_out(
            "Scan",
            [*carry, *inputs],
            {"num_scan_inputs": len(inputs), "body": self.name},
            dtypes=[torch.float32] * len(shapes),
            shapes=shapes,
        )
        return results[: len(carry)], results[len(carry) :]
