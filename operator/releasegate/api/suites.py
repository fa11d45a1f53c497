"""The properties by which the gate suites differ. Code outside a suite reads these and not its name."""

from typing import Literal, NamedTuple

SuiteName = Literal["responses", "clustering"]


class SuiteTraits(NamedTuple):
    evidence_field: Literal["results", "artifact"]
    """The field of `evidence` that the gates evaluate. The incumbent's value is the next baseline."""
    has_fixed_gates: bool
    """Whether the suite enables all of its gates with severities of their own, instead of by risk class."""

    @property
    def gates_results(self) -> bool:
        return self.evidence_field == "results"


SUITE_TRAITS: dict[SuiteName, SuiteTraits] = {
    "responses": SuiteTraits("results", has_fixed_gates=False),
    "clustering": SuiteTraits("artifact", has_fixed_gates=True),
}
