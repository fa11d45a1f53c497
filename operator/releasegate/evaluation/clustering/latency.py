"""E-LAT: the 95th percentile of the latency of live assign calls."""

import numpy as np

from releasegate.api.gate import Measurement
from releasegate.api.latency import Latency
from releasegate.evaluation.clustering.formatting import format_against_max
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Latency) -> Measurement:
    if inputs.live is None:
        return Measurement.build_skipped("no_live_endpoint", "no live endpoint; set spec.collect to call one")
    call_count, error_count = len(inputs.live.latencies_ms), inputs.live.error_count
    p95 = float(np.percentile(inputs.live.latencies_ms, 95, method="inverted_cdf")) if call_count else None
    measured = {"value": p95, "calls": call_count, "errors": error_count}
    # A failed call can return quickly, so any error prevents a pass.
    if p95 is None or (error_count and p95 <= settings.max_ms):
        message = f"{error_count:,} of the assign calls failed; fix the endpoint"
        return Measurement.build_inconclusive("calls_failed", message, **measured)
    message = f"the p95 of {call_count:,} assign calls, in ms, is {format_against_max(p95, settings.max_ms)}"
    return Measurement.from_check(p95 <= settings.max_ms, "too_slow", message, **measured)
