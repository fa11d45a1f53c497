"""The settings that a benchmark inherits, and the evidence that it reads."""

import json

import pytest

from releasegate.api.crd import DEFINITIONS, build_crd
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import Evidence, find_file_refs, get_model_digests, to_list
from releasegate.errors import InputError
from releasegate.release.policy import Floors, build_effective_policy, list_loosened_thresholds
from tests.support.release import build_config, build_file_ref

SCORERS = [{"type": "exact"}]
JUDGE = {"url": "http://judge.invalid/v1", "model": "judge", "prompt": "{{output}}"}


def parse_benchmark(own, **top_level):
    return build_config(benchmarks=[{"name": "a", **own}], **top_level).split_benchmarks()["a"]


def test_gate_inherits_each_setting_that_it_does_not_give():
    policy = parse_benchmark(
        {"gates": {"passRate": {"min": 0.7}, "regression": None, "consistency": None}},
        gates={
            "passRate": {"min": 0.9, "minExamples": 500},
            "regression": {"tolerance": 0.01},
            "latency": {},
        },
    )
    gates = policy.gates
    assert (gates.pass_rate.min, gates.pass_rate.min_examples, gates.regression.tolerance) == (0.7, 500, 0.01)
    assert set(gates.get_enabled()) == {"passRate", "regression", "consistency", "latency"}


def test_results_are_validated_after_inheritance():
    results = parse_benchmark(
        {"results": {"passAt": 7, "where": {"task": "a"}}},
        results={"score": "rating", "range": [0, 10], "where": {"provider": "new"}},
    ).results
    assert (results.score, results.pass_at, results.where) == ("rating", 7, {"provider": "new", "task": "a"})


def test_scoring_method_replaces_the_inherited_one():
    results = parse_benchmark(
        {"results": {"scorers": SCORERS}}, results={"score": "acc", "id": "key"}
    ).results
    assert (results.score, results.id, len(results.scorers)) == (None, "key", 1)


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([], {"mae": (2, 0.1), "rmse": (3, None)}),
        ([{"metric": "mae", "max": 1}], {"mae": (1, 0.1), "rmse": (3, None)}),
        (
            [{"metric": "mae", "name": "other", "max": 1}],
            {"other": (1, None), "mae": (2, 0.1), "rmse": (3, None)},
        ),
    ],
)
def test_metrics_are_merged_by_gate_name(own, expected):
    inherited = [{"metric": "mae", "max": 2, "tolerance": 0.1}, {"metric": "rmse", "max": 3}]
    gates = parse_benchmark({"gates": {"metrics": own}}, gates={"metrics": inherited}).gates.get_enabled()
    assert {name: (gate.max, gate.tolerance) for name, gate in gates.items()} == expected


def test_effective_policy_is_unchanged_by_serialization():
    """A Job and `replay` parse it again, which must not inherit anything further."""
    config = build_config(
        riskClass="C4",
        results={"score": "acc", "passAt": 0.5},
        dataset=build_file_ref("1"),
        gates={"passRate": {"min": 0.9}, "metrics": [{"metric": "mae", "max": 2}]},
        benchmarks=[
            {"name": "a", "results": {"scorers": SCORERS, "passAt": None}, "dataset": None},
            {"name": "b", "dataset": build_file_ref("2"), "gates": {"passRate": {"min": 0.5}}},
        ],
    )
    policy = build_effective_policy(config)
    assert EvalConfigSpec.parse(policy.to_json()).to_json() == policy.to_json()
    assert [benchmark.dataset.sha256[0] for benchmark in policy.benchmarks] == ["1", "2"]


def test_class_and_floors_apply_to_each_benchmark_and_release_gates_once():
    config = build_config(
        gates={
            "humanSignoff": {},
            "custom": [{"name": "safety", "image": "check"}],
            "passRate": {"min": 0.9},
        },
        benchmarks=[
            {"name": "a", "gates": {"passRate": {"min": 0.1, "severity": "Soft"}}},
            {"name": "b", "results": {"scoredBy": "judge"}},
        ],
    )
    policy = build_effective_policy(
        config, Floors.parse({"riskClass": "C1", "gates": {"passRate": {"min": 0.6}}})
    )
    gates = policy.get_enabled_gates()
    expected = "a/passRate a/worstSlice b/passRate b/worstSlice b/judgeGoverned safety humanSignoff"
    assert list(gates) == expected.split()
    assert {gate.severity for gate in gates.values()} == {"Required"}
    assert (gates["a/passRate"].min, gates["b/passRate"].min) == (0.6, 0.9)
    assert list_loosened_thresholds(policy) == [
        {"gate": "a/passRate", "setting": "min", "value": 0.6, "default": 0.85}
    ]


def test_collector_judges_only_the_benchmarks_that_a_judge_scores():
    config = build_config(
        dataset=build_file_ref("1"),
        collect={"storage": "s3://evals", "judge": JUDGE},
        benchmarks=[
            {"name": "a", "results": {"scorers": SCORERS}},
            {"name": "b", "results": {"scoredBy": "judge"}},
        ],
    )
    assert [bool(policy.collect.judge) for policy in config.split_benchmarks().values()] == [False, True]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"benchmarks": []}, "spec.benchmarks: .* at least 1"),
        ({"benchmarks": [{"name": f"b{index}"} for index in range(33)]}, "at most 32"),
        ({"benchmarks": ["a"]}, r"benchmarks\[0\]: must be a mapping"),
        ({"benchmarks": [{"name": "MMLU"}]}, r"benchmarks\[0\].name: must consist of lowercase"),
        ({"benchmarks": [{"name": "a/b"}]}, r"benchmarks\[0\].name"),
        (
            {"benchmarks": [{"name": "a-b"}, {"name": "a_b"}]},
            r"benchmarks\[1\] has the name of benchmarks\[0\]",
        ),
        ({"benchmarks": [{"name": "a", "gates": {"humanSignoff": {}}}]}, "move it to spec.gates"),
        (
            {"benchmarks": [{"name": "a", "gates": {"passRate": {"mn": 1}}}]},
            r"\[0\].gates.passRate.mn: unknown",
        ),
        ({"benchmarks": [{"name": "a", "gates": {"metrics": [1]}}]}, r"\[0\].gates.metrics\[0\]: must be"),
        ({"benchmarks": [{"name": "a", "gates": 1, "results": []}]}, r"\[0\].results: .*\[0\].gates: "),
        (
            {"benchmarks": [{"name": "a"}], "gates": {"passRate": {"min": 2}}},
            "^spec.gates.passRate.min: [^;]*$",
        ),
        ({"benchmarks": [{"name": "a"}], "suite": "clustering"}, "only with `suite: responses`"),
        (
            {
                "benchmarks": [{"name": "a", "results": {"scorers": SCORERS}}],
                "collect": {"storage": "s3://e"},
            },
            "benchmark a: the built-in collector needs spec.dataset",
        ),
        (
            {
                "benchmarks": [
                    {"name": "a", "results": {"scorers": SCORERS}, "dataset": build_file_ref("1")}
                ],
                "collect": {"storage": "s3://e", "judge": JUDGE},
            },
            "collect.judge needs .*results.scoredBy: judge",
        ),
    ],
)
def test_invalid_benchmarks_are_refused(spec, message):
    with pytest.raises(InputError, match=message):
        build_config(**spec)


@pytest.mark.parametrize(
    "setting", [{"rows": "r"}, {"output": "o"}, {"range": [0, 5]}, {"higherIsBetter": False}]
)
def test_built_in_collector_reserves_the_settings_of_its_table(setting):
    collect = {"storage": "s3://evals", "judge": JUDGE}
    with pytest.raises(InputError, match=f"remove results.{next(iter(setting))}"):
        build_config(dataset=build_file_ref("1"), collect=collect, results={"scoredBy": "judge", **setting})


PAIRS = {"judge": "judge", "generator": "model"}
EVIDENCE = Evidence.parse(
    {
        "results": build_file_ref("1"),
        "baseline": build_file_ref("2"),
        "judgePairs": build_file_ref("3") | PAIRS,
        "benchmarks": {
            "file": build_file_ref("4"),
            "runs": [build_file_ref("5", "s3://a/1"), build_file_ref("6", "s3://a/2")],
            "fields": {"results": build_file_ref("7"), "baseline": build_file_ref("8")},
            "pairs": {"judgePairs": build_file_ref("9") | PAIRS},
        },
    }
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("absent", ["1", "2", "3"]),
        ("file", ["4", "", "3"]),
        ("runs", ["56", "", "3"]),
        ("fields", ["7", "8", "3"]),
        ("pairs", ["1", "2", "9"]),
    ],
)
def test_benchmark_evidence_falls_back_to_the_top_level(name, expected):
    own = EVIDENCE.select_benchmark(name)
    fields = (own.results, own.baseline, own.judge_pairs)
    assert ["".join(ref.sha256[0] for ref in to_list(refs)) for refs in fields] == expected


def test_results_of_every_benchmark_are_bound_to_the_model():
    assert [digest[0] for digest in get_model_digests(EVIDENCE)] == list("14567")
    assert [ref.sha256[0] for _, ref in find_file_refs(EVIDENCE.remove_baselines())] == list("1345679")


@pytest.mark.parametrize("wrap", [lambda runs: runs, lambda runs: {"results": runs}])
def test_repeated_run_of_a_benchmark_is_refused(wrap):
    with pytest.raises(InputError, match=r"benchmarks\.a.*listed twice"):
        Evidence.parse({"benchmarks": {"a": wrap([build_file_ref("1")] * 2)}})


@pytest.mark.parametrize("definition", DEFINITIONS, ids=lambda definition: definition.kind)
def test_crd_fits_in_the_annotation_of_a_client_side_apply(definition):
    assert len(json.dumps(build_crd(definition), separators=(",", ":"))) < 256 * 1024
