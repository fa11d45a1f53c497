"""The interface between a suite and its gates."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from releasegate.api.gate import GateSettings, Measurement


class GateModule(Protocol):
    def evaluate_gate(self, inputs: Any, settings: Any) -> Measurement:
        """Evaluate the suite's `inputs` against the gate's `settings`, without reading a file or a clock."""


class Gate(NamedTuple):
    load_module: Callable[[], GateModule]
    code: str | None = None
    """A clustering gate's `measured.code`."""
    threshold_setting: str | None = None
    """The setting that a clustering gate reports as `measured.threshold`."""

    def evaluate(self, inputs: object, settings: GateSettings) -> Measurement:
        return self.load_module().evaluate_gate(inputs, settings)


type SelectedGates = Mapping[str, tuple[Gate, GateSettings]]
"""The gates that a request runs, with their settings, by result name."""
