"""Read the pinned dataset as the examples to send to a model."""

from dataclasses import dataclass

from releasegate.errors import InputError
from releasegate.evaluation.evidence.dataset import Dataset
from releasegate.json_types import Json
from releasegate.tables.reader import ROW, read_records
from releasegate.tables.record_conversion import format_values, normalize_name


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    row_number: int
    columns: Json
    """Every column except the id."""

    def build_fields(self, **extra_fields: object) -> Json:
        """Return the values that a template or a scorer can reference."""
        return {"id": self.id, **self.columns, **extra_fields}


def read_examples(dataset: Dataset) -> list[Example]:
    """`dataset` has passed the gates' reader, so one that they would reject fails before any request."""
    name, id_column = dataset.name, dataset.id_column
    records = read_records(dataset.path, name, [id_column])
    id_aliases = {key for key in records[0] if normalize_name(key) == normalize_name(id_column)}
    examples: dict[str, Example] = {}
    for record in records:
        row_number, example_id = record.pop(ROW), record[id_column]
        example = Example(
            example_id, row_number, {key: record[key] for key in record if key not in id_aliases}
        )
        if (first := examples.setdefault(example_id, example)).columns != example.columns:
            raise InputError(
                f"{name}: rows {first.row_number} and {row_number} have the id "
                f"{format_values([example_id])}, but differ; give each example a unique id"
            )
    return list(examples.values())
