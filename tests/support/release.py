"""Builders of small inputs for the release logic."""

from dataclasses import replace

from releasegate.api.candidate import CandidateSpec
from releasegate.api.decision import DecisionModel
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import Measurement
from releasegate.api.ledger import Approval, Binding, Ledger
from releasegate.api.receipt import HistoryEntryType, Sealed
from releasegate.digests import compute_digest
from releasegate.names import EVAL_CONFIG_LABEL, HELD_LABEL
from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy, build_evaluation_ref
from releasegate.release.history import LedgerState
from releasegate.release.identity import identify_candidate
from releasegate.release.ledger import build_next_entry
from releasegate.release.policy import build_effective_policy
from releasegate.release.request import Findings
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.reader import parse_workload

NOON = "2027-01-01T12:00:00Z"
EMPTY = Ledger(namespace="team", deployment="bot")


def build_image(letter):
    return f"registry.example.com/bot@sha256:{letter * 64}"


def build_file_ref(letter, uri="s3://evals/results.csv"):
    return {"uri": uri, "sha256": letter * 64}


def build_config(**spec):
    return EvalConfigSpec.parse({"riskClass": "C0", "target": {"modelFields": ["image"]}, **spec})


def build_policy(**spec):
    return ResolvedPolicy("bot", build_effective_policy(build_config(**spec)))


def build_inputs(policy=None, ledger=EMPTY, letter="a", **spec):
    policy = policy or build_policy()
    fields = {"evalConfig": "bot", "deployment": "bot", "model": {"image": build_image(letter)}}
    parsed = CandidateSpec.parse({**fields, "evidence": {"results": build_file_ref("1")}, **spec})
    return EvaluationInputs(parsed, identify_candidate(parsed.model, policy.spec.target, {}), policy, ledger)


def build_evaluation(inputs=None, passed=True, attempts=1, **measured):
    inputs = inputs or build_inputs()
    measurement = Measurement.from_check(passed, "below_min", "a message", value=0.9, **measured)
    findings = Findings(measurements=dict.fromkeys(inputs.policy.spec.gates.get_enabled(), measurement))
    return inputs.build_record(
        inputs.build_request(NOON), findings, candidate="v1", submitter="submitter", attempts=attempts
    )


MODELS = {letter: build_inputs(letter=letter).model for letter in "abcd"}


def build_model(**env):
    """Build a model whose fields are the environment variables `env`."""
    policy = build_policy(target={"modelFields": [f"env:{name}" for name in env]})
    return build_inputs(policy, model={"env": env}).model


def build_decision_model(letter):
    return DecisionModel(**dict(MODELS[letter]))


def build_revision(letter, replicas=1, number=1, available=None):
    annotations = {"deployment.kubernetes.io/revision": str(number)}
    metadata = {
        "name": letter,
        "annotations": annotations,
        "creationTimestamp": f"day {'abcd'.index(letter)}",
    }
    status = {"availableReplicas": replicas if available is None else available}
    spec = {"replicas": replicas, "template": {"metadata": {}}}
    return ADAPTER.parse_revision({"metadata": metadata, "spec": spec, "status": status}, MODELS[letter])


def build_workload(letter, *revisions, paused=False, owner=None, label="bot", replicas=1, **status):
    """Build a workload whose rollout is complete, unless `status` overrides its fields."""
    labels = {name: value for name, value in ((EVAL_CONFIG_LABEL, label), (HELD_LABEL, owner)) if value}
    counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), replicas)
    deployment = {
        "metadata": {"labels": labels, "generation": 1},
        "spec": {"paused": paused or owner is not None, "replicas": replicas},
        "status": {"observedGeneration": 1, **counts, **status},
    }
    return parse_workload(deployment, MODELS[letter], revisions)


def build_ledger_state(*history):
    """Build a state from pairs such as ("Adoption", "a"). A third item sets other fields of the entry."""
    state = LedgerState(EMPTY.replace(binding=Binding(eval_config="bot", target=build_policy().spec.target)))
    for entry_type, letter, *overrides in history:
        state = append_entry(state, entry_type, letter, **(overrides[0] if overrides else {}))
    return state


def append_entry(state, entry_type, letter, **fields):
    fields = {"by": "approver", "model": MODELS[letter], **fields}
    entry = build_next_entry(state.ledger, HistoryEntryType(entry_type), NOON, "a reason", **fields)
    return state.add_entry(wrap_entry(entry))


def wrap_entry(entry):
    return Sealed("", compute_digest(entry.to_json()), entry)


def build_reference(letter="a"):
    return build_evaluation_ref(wrap_unsigned(build_evaluation(build_inputs(letter=letter))))


def build_approved_state(*history):
    """Build a state in which model a is adopted, `history` follows, and model b is approved."""
    state = build_ledger_state(("Adoption", "a"), *history)
    return replace(state, ledger=add_approval(state.ledger, "b"))


def add_approval(ledger, letter, policy=None):
    basis = (policy or build_policy()).compute_basis(ledger)
    approval = Approval(basis=basis, evaluation=build_reference(letter))
    return ledger.replace(approvals=ledger.approvals | {MODELS[letter].id: approval})


ONLY_A = build_ledger_state(("Adoption", "a")).ledger
B_REJECTED = build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Reject", "b")).ledger
