"""Evaluations computed by the real gates, and histories signed with a real key."""

import csv
import json
from html.parser import HTMLParser

from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import map_file_refs
from releasegate.api.ledger import Ledger
from releasegate.api.plan_state import StepRecord
from releasegate.api.receipt import HistoryEntryType
from releasegate.evaluation.runner import evaluate_request
from releasegate.receipts.documents import build_ledger_object
from releasegate.receipts.keys import Keyring, encode_private_key, generate_private_key
from releasegate.receipts.seal import open_receipt, seal_record
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy, build_evaluation_ref
from releasegate.release.identity import identify_model
from releasegate.release.ledger import apply_history, build_next_entry
from releasegate.release.policy import build_effective_policy
from releasegate.report.view_model import ReportData
from releasegate.storage.fetch import Fetcher

KEYRING = Keyring.from_pem([], encode_private_key(generate_private_key()))
TIMESTAMP = "2026-03-10T09:00:00Z"
IMAGE = "registry.example.com/bot@sha256:" + "7c" * 32
TARGET = {"modelFields": ["image"]}


def write_results_table(path, slices, id_format="q{}"):
    """`slices` maps a slice name to (passed, total). In item slice the failed rows come last."""
    rows = [(key, index < passed) for key, (passed, total) in slices.items() for index in range(total)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "slice", "passed"), *((id_format.format(index), *row) for index, row in enumerate(rows))]
        )
    return {"uri": str(path)}


def build_evaluation(evidence, custom=None, candidate="bot-v7", image=IMAGE, attempts=1, **policy):
    """`custom` maps item custom gate's name to the Measurement that its container reported."""
    policy = {"target": TARGET, **({} if "suite" in policy else {"riskClass": "C0"}), **policy}
    if custom:
        policy["gates"] = {**policy.get("gates", {}), "custom": [{"name": n, "image": IMAGE} for n in custom]}
    spec = {"evalConfig": "bot", "deployment": "bot", "model": {"image": image}, "attempt": attempts}
    spec, policy = (
        CandidateSpec.parse({**spec, "evidence": evidence}),
        build_effective_policy(EvalConfigSpec.parse(policy)),
    )
    with Fetcher() as fetcher:
        spec = map_file_refs(spec, lambda ref: ref.replace(sha256=fetcher.get_digest(ref.uri)))
        ledger = Ledger(namespace="shop", deployment="bot")
        inputs = EvaluationInputs(
            spec, identify_model(spec.model, policy.target, {}), ResolvedPolicy("bot", policy), ledger
        )
        findings = evaluate_request(inputs.build_request(TIMESTAMP), fetcher)
    findings = findings.replace(measurements=findings.measurements | (custom or {}))
    return inputs.build_record(
        inputs.build_request(TIMESTAMP),
        findings,
        candidate=candidate,
        submitter="submitter",
        attempts=attempts,
    )


def build_plan_steps(*states):
    steps = [
        StepRecord(
            plan="canary",
            weight=weight,
            min_observations=200,
            state=state,
            observations=260,
            started_at=1000,
            ended_at=1095,
            values={"errors": 0.004 if state == "Passed" else 0.0731},
            stable_values={"errors": 0.005},
        )
        for weight, state in zip((10, 50, 100), states, strict=True)
    ]
    return {"steps": [step.to_json() for step in steps]}


class ReceiptHistory:
    """A Deployment's receipts, sealed as the operator seals them."""

    def __init__(self, record):
        self.items, self.receipts, self.ledger = [], [], Ledger(namespace="shop", deployment="bot")
        self.first = self.add_evaluation(record)

    def add_evaluation(self, record):
        return self._seal_record(record.replace(authoritative=True))

    def add_entry(self, entry_type, reason="required", evaluation_receipt=None, **fields):
        sealed, timestamp = evaluation_receipt or self.first, f"2026-03-10T10:{self.ledger.sequence:02}:00Z"
        fields = {"model": sealed.record.model, "evaluation": build_evaluation_ref(sealed), **fields}
        entry = self._seal_record(
            build_next_entry(self.ledger, HistoryEntryType(entry_type), timestamp, reason, **fields)
        )
        self.ledger = apply_history(self.ledger, [entry])
        return self

    @property
    def report(self):
        return ReportData(self.first, self.receipts, next(iter(KEYRING.public)))

    def write_export(self, directory):
        """Write the directory layout of `releasegate export`."""
        files = {
            f"receipts/{item['metadata']['name']}.json": json.dumps(item["spec"]["envelope"])
            for item in self.items
        }
        files["ledgers/bot.json"] = json.dumps(build_ledger_object(self.ledger, KEYRING))
        for name, text in (
            files | {f"keys/{name}": pem for name, pem in KEYRING.encode_public_keys().items()}
        ).items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        return directory

    def _seal_record(self, record):
        self.items.append(seal_record(record, KEYRING))
        self.receipts.append(open_receipt(self.items[-1], KEYRING))
        return self.receipts[-1]


class ParsedHtml(HTMLParser):
    """Collects item element's tag and attributes, and the text outside the style sheet."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += "" if self.cdata_elem == "style" else data

    def find_by_class(self, name):
        return [tag for tag, attributes in self.elements if name in attributes.get("class", "").split()]
