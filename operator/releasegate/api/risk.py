"""Risk classes, and the table that derives one from what a model is used for."""

from typing import Literal

from releasegate.api.base import ApiModel

RiskClass = Literal["C0", "C1", "C2", "C3", "C4"]  # these sort as text, in ascending order of risk

MIN_CLASS: dict[str, dict[str, RiskClass]] = {
    "audience": {"team": "C0", "internal": "C1", "external": "C2"},
    "money": {"none": "C0", "indirect": "C2", "direct": "C3"},
    "autonomy": {"advisory": "C0", "supervised": "C1", "autonomous": "C2"},
    "irreversibility": {"reversible": "C0", "costly": "C2", "irreversible": "C3"},
}


class Risk(ApiModel):
    audience: Literal["team", "internal", "external"]
    """Who receives the output: the model's own team (C0), the organisation (C1) or anyone outside it (C2)."""
    money: Literal["none", "indirect", "direct"]
    """The output does not affect money (C0), informs spending (C2), or moves money or sets prices (C3)."""
    autonomy: Literal["advisory", "supervised", "autonomous"]
    """It suggests (C0), acts once a person agrees (C1), or acts alone (C2; C4 if another answer is C3)."""
    irreversibility: Literal["reversible", "costly", "irreversible"]
    """A mistake is easily undone (C0), undone at a cost (C2), or cannot be undone (C3)."""

    def compute_risk_class(self) -> RiskClass:
        highest = max(MIN_CLASS[question][answer] for question, answer in self)
        return "C4" if highest == "C3" and self.autonomy == "autonomous" else highest
