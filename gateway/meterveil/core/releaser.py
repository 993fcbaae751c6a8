"""Runs a bundle's graph. The only module that imports onnxruntime."""

import os
from collections.abc import Callable

# onnxruntime reads this once, at import, and otherwise sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from meterveil.core.bundle import Bundle
from meterveil.core.errors import InputError
from meterveil.core.slot_inputs import SLOT_INPUT_SIZE

RandomBytes = Callable[[int], bytes]
INPUT_NAMES = ("slot", "noise", "state")
OUTPUT_NAMES = ("released_w", "next_state")


class Releaser:
    """One causal step for a batch of meters. Clamping and rounding are the caller's job."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A step is too small to share; idle threads spin.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                bundle.graph, options, providers=["CPUExecutionProvider"]
            )
            state = self.initial_state(2)
            released_w, next_state = self.step(
                np.ones((2, SLOT_INPUT_SIZE), np.float32), self.draw_noise(2, os.urandom), state
            )
            fits = released_w.shape == (2,) and next_state.shape == state.shape
        except Exception:  # onnxruntime's errors share no narrower base class.
            fits = False
        if not fits:
            raise InputError(
                f"model {self.manifest.name}: its graph does not run as a releaser; export it again"
            )

    def initial_state(self, meters: int) -> NDArray[np.float32]:
        return np.zeros((meters, self.manifest.state_size), np.float32)

    def draw_noise(self, rows: int, random_bytes: RandomBytes) -> NDArray[np.float32]:
        """Seed noise, uniform strictly between 0 and 1."""
        size = self.manifest.noise_size
        bits = np.frombuffer(random_bytes(4 * rows * size), np.uint32).reshape(rows, size)
        return ((bits >> 9).astype(np.float32) + np.float32(0.5)) / np.float32(2**23)

    def step(
        self, slot: NDArray[np.float32], noise: NDArray[np.float32], state: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Takes one row per meter, with `slot` from `slot_inputs`. Gives watts and new state."""
        released_w, next_state = self._session.run(
            OUTPUT_NAMES, {"slot": slot, "noise": noise, "state": state}
        )
        return released_w, next_state
