"""Sample logs that the evaluation tools wrote, and the `spec.results` settings that read them."""

import gzip
import json

from tests.support.responses import (
    FIXTURES,
)

LM_EVAL, INSPECT, PROMPTFOO, JUNIT = (
    {"format": item} for item in ("lm-eval", "inspect", "promptfoo", "junit")
)
LM_EVAL_PLAIN = LM_EVAL | {"where": {"filter": ["plain", "none"]}}
LM_EVAL_SUMS = next((FIXTURES / "lm-eval").glob("samples_sums*"))
INSPECT_LOGS = [FIXTURES / "inspect/traps.eval", FIXTURES / "inspect/traps.json.gz"]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def get_slice_counts(result):
    return {
        item["slice"]: (item["passed"], item["total"]) for item in result["worstSlice"].measured["slices"]
    }


def load_inspect_log():
    return json.loads(gzip.decompress(INSPECT_LOGS[1].read_bytes()))
