"""One reader per results format. All produce the same text columns, so no gate depends on a format."""

from collections.abc import Callable

from releasegate.evaluation.evidence.readers.base import Reader
lazy from releasegate.evaluation.evidence.readers.inspect_log import read_inspect
lazy from releasegate.evaluation.evidence.readers.junit import read_junit
lazy from releasegate.evaluation.evidence.readers.lm_eval import read_lm_eval
lazy from releasegate.evaluation.evidence.readers.promptfoo import read_promptfoo
lazy from releasegate.evaluation.evidence.readers.table import read_native_table
lazy from releasegate.evaluation.evidence.readers.tau_bench import read_tau_bench

# The lambdas defer each lazy import until its format is requested.
READERS: dict[str, Callable[[], Reader]] = {
    "table": lambda: read_native_table,
    "lm-eval": lambda: read_lm_eval,
    "inspect": lambda: read_inspect,
    "promptfoo": lambda: read_promptfoo,
    "tau-bench": lambda: read_tau_bench,
    "junit": lambda: read_junit,
}


def get_reader(results_format: str) -> Reader:
    return READERS[results_format]()
