"""The `spec.results` settings that `init` detects, and the error for one that it must not guess."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from releasegate.errors import InputError
from releasegate.json_types import Json

# Common column names for each role, most likely first. The first is the native table's name.
_COLUMN_NAMES = {
    "id": "id example_id instance_id task_id question_id sample_id doc_id test_id case_id uid qid idx index",
    "score": "passed score correct is_correct pass success resolved exact_match acc acc_norm accuracy reward",
    "label": "label y_true true_label true_class gold gold_label ground_truth truth target targets expected",
    "prediction": "prediction y_pred pred predicted predicted_label pred_label predicted_class predictions",
    "run": "run trial epoch repeat attempt seed",
    "slice": "slice category subject topic domain segment group use_case task language type difficulty",
}
NAMES_BY_ROLE = {role: names.split() for role, names in _COLUMN_NAMES.items()}


class UnclearSettingError(InputError):
    """The file does not determine `setting`. The message names the flag that sets it."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


@dataclass
class DetectedSettings:
    spec: Json
    """The EvalConfig's spec.results. A value that the user set is never replaced."""
    alternatives: dict[str, list[str]] = field(default_factory=dict)
    """The other possible values of each detected setting."""

    def choose(self, setting: str, options: Sequence[str]) -> None:
        if options and setting not in self.spec:
            self.spec[setting], self.alternatives[setting] = options[0], list(options[1:])
