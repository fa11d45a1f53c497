"""One policy over several benchmarks, in a real Job."""

from dev import builders
from dev.namespace import get_condition
from tests.e2e.checks import assert_held_without_pods, create_hold


def test_a_candidate_that_fails_one_of_three_benchmarks_is_held(ns, models):
    passed_counts = {"mmlu": 95, "arc_easy": 96, "gsm8k": 70}
    create_hold(ns, models, benchmarks=[{"name": name} for name in passed_counts])
    results = {
        name: ns.store_evidence(name.replace("_", "-"), builders.build_results_csv(count))
        for name, count in passed_counts.items()
    }
    ns.apply(builders.build_candidate("v2", models.v2, evidence={"benchmarks": results}))

    final = ns.wait_for_phase("v2", "Blocked")
    assert final["status"]["verdict"] == "Failed"
    assert final["status"]["message"].startswith("blocked by 1 of 3 benchmarks (gsm8k); gsm8k/passRate: ")
    statuses = [get_condition(final, f"{name}/PassRate")["status"] for name in ("mmlu", "arc-easy", "gsm8k")]
    assert statuses == ["True", "True", "False"]
    assert_held_without_pods(ns, models.v2)
