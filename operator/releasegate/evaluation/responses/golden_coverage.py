"""goldenCoverage: the dataset has enough examples in every slot, a use case at a difficulty."""

import polars as pl

from releasegate.api.gate import Measurement
from releasegate.api.responses import GoldenCoverage
from releasegate.evaluation.responses.formatting import format_count, format_names, truncate_name
from releasegate.evaluation.responses.inputs import ResponsesInputs

MAX_LISTED_SLOTS = 36


def evaluate_gate(inputs: ResponsesInputs, settings: GoldenCoverage) -> Measurement:
    if inputs.dataset is None:
        return Measurement.build_skipped("no_dataset", "the EvalConfig pins no dataset; add spec.dataset")
    examples = inputs.dataset.examples
    column = "use_case" if "use_case" in examples else "slice"
    if column not in examples or "difficulty" not in examples or not examples[column].count():
        message = "the dataset needs the columns use_case (or slice) and difficulty; add them"
        return Measurement.build_inconclusive("cannot_compute", message)
    distinct = _drop_duplicates(examples)
    slots = distinct.group_by(column, pl.col("difficulty").str.to_lowercase()).len().iter_rows()
    slot_sizes = {(use_case, difficulty): size for use_case, difficulty, size in slots}
    use_cases = [*dict.fromkeys(settings.use_cases or examples[column].drop_nulls().unique().sort())]
    difficulties = [*dict.fromkeys(map(str.lower, settings.difficulties))]
    missing = [
        (truncate_name(use_case), truncate_name(difficulty), settings.per_slot - size)
        for use_case in use_cases
        for difficulty in difficulties
        if (size := slot_sizes.get((use_case, difficulty), 0)) < settings.per_slot
    ]
    required = len(use_cases) * len(difficulties) * settings.per_slot
    filled = required - sum(count for *_, count in missing)
    additions = [f"{count:,} {difficulty} to {use_case}" for use_case, difficulty, count in missing]
    return Measurement.from_check(
        not missing,
        "slots_unfilled",
        f"the dataset has {filled:,} of {format_count(required, 'required example')} "
        f"({format_count(len(use_cases), 'use case')}, {settings.per_slot:,} at each difficulty)"
        + (f"; add {format_names(additions)}" if additions else ""),
        value=filled / required,
        threshold=1,
        filled=filled,
        required=required,
        duplicates=inputs.dataset.duplicate_count + examples.height - distinct.height,
        missing=[
            {"useCase": use_case, "difficulty": difficulty, "add": count}
            for use_case, difficulty, count in missing[:MAX_LISTED_SLOTS]
        ],
        missingLeftOut=len(missing[MAX_LISTED_SLOTS:]),
    )


def _drop_duplicates(examples: pl.DataFrame) -> pl.DataFrame:
    """Keep the first row of each question, ignoring its id, slot, letter case and whitespace."""
    if "question" not in examples:
        return examples
    text = pl.col("question").str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    return examples.filter(text.str.strip_chars().is_first_distinct() & text.is_not_null())
