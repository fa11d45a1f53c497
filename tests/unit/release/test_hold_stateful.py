"""The release logic under arbitrary sequences of edits, results, decisions and restarts.

The oracle is independent of the ledger: it records only what was submitted, decided and rolled out.
"""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from releasegate.api.decision import DecisionSpec, DecisionType
from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.approvals import (
    ResolvedCandidate,
    compute_approvals,
    find_governing_candidates,
    get_candidate_state,
)
from releasegate.release.history import ClusterSnapshot, LedgerState, find_unsealed_entry, get_binding
from releasegate.release.hold import decide_hold_on_admission, decide_hold_on_reconcile
from releasegate.release.ledger import apply_history
from releasegate.release.workload import Hold, Revision, RolloutState, Workload
from tests.support.release import (
    EMPTY,
    MODELS,
    NOON,
    build_decision_model,
    build_evaluation,
    build_file_ref,
    build_inputs,
    build_policy,
    wrap_entry,
)

POLICIES = {
    "lax": build_policy(gates={"passRate": {"min": 0.5}}),
    "strict": build_policy(gates={"passRate": {"min": 0.9}}),
    "comparing": build_policy(gates={"passRate": {"min": 0.5}, "regression": {}}),
    "signed": build_policy(gates={"passRate": {"min": 0.5}, "humanSignoff": {}}),
}
letters = st.sampled_from("abc")


class ReleaseMachine(RuleBasedStateMachine):
    @initialize()
    def adopt_model(self):
        self.policy, self.requested, self.running, self.hold = "lax", "a", "a", Hold(False, None)
        self.stored, self.history, self.evaluations, self.decisions, self.candidates = EMPTY, [], [], [], {}
        self.time = 0
        self.served, self.rejected, self.outcomes = {"a"}, set(), {}
        self.reconcile(crash=False)

    def build_workload(self, letter=None, hold=None):
        letter, hold = letter or self.requested, hold or self.hold
        is_complete = self.running == letter and not hold.paused
        rollout = RolloutState(is_complete=is_complete, has_single_revision=is_complete, available_replicas=1)
        revision = Revision(MODELS[self.running], 0, (NOON, self.running), replicas=1, available_replicas=1)
        return Workload(MODELS[letter], "bot", hold, rollout, [revision])

    def build_ledger_state(self):
        return LedgerState(
            apply_history(self.stored, self.history),
            [entry.record for entry in self.history],
            list(self.evaluations),
        )

    def get_candidate(self, letter, ledger_state):
        score, attempt = self.candidates[letter]
        inputs = build_inputs(
            POLICIES[self.policy],
            ledger_state.ledger,
            letter,
            evidence={"results": build_file_ref(str(score))},
            attempt=attempt,
        )
        return get_candidate_state(
            ResolvedCandidate({"metadata": {"creationTimestamp": NOON}}, inputs),
            ledger_state,
            self.build_workload(),
        )

    def is_approved(self, letter):
        """Return whether the model passed or was overridden, under the current policy and stored
        incumbent."""
        incumbent = self.stored.incumbent_evaluation
        baseline = incumbent and incumbent.evidence.results.sha256
        return any(
            (outcome["letter"], outcome["policy"]) == (letter, self.policy)
            and (self.policy != "comparing" or outcome["baseline"] == baseline)
            and (
                outcome["Override"] or (outcome["passed"] and (self.policy != "signed" or outcome["SignOff"]))
            )
            for outcome in self.outcomes.values()
        )

    def admit_change(self, letter, hold):
        was_held = self.hold.paused or letter != self.requested
        self.hold = decide_hold_on_admission(
            self.build_workload(), self.build_workload(letter, hold), self.stored, POLICIES[self.policy]
        )
        self.requested = letter
        if was_held and not self.hold.paused:
            assert letter not in self.rejected and (letter in self.served or self.is_approved(letter))
        if letter in self.served and letter not in self.rejected:
            assert self.hold.owner is None and (hold.paused or not self.hold.paused)

    @rule(letter=letters, paused=st.sampled_from([None, None, False, True]), replaces=st.booleans())
    def edit_deployment(self, letter, paused, replaces):
        base_hold = Hold(False, None) if replaces else self.hold
        self.admit_change(letter, Hold(base_hold.paused if paused is None else paused, base_hold.owner))

    @rule(policy=st.sampled_from(list(POLICIES)))
    def edit_policy(self, policy):
        self.policy = policy

    @rule(letter=letters, score=st.sampled_from([1, 7, 9]), attempt=st.integers(1, 2), finishes=st.booleans())
    def edit_candidate(self, letter, score, attempt, finishes):
        self.candidates[letter] = (score, attempt)
        if finishes:
            self.finish_job(letter)

    @rule(letter=letters)
    def delete_candidate(self, letter):
        self.candidates.pop(letter, None)

    @rule(letter=letters)
    def finish_job(self, letter):
        if (
            letter in self.candidates
            and (candidate := self.get_candidate(letter, self.build_ledger_state())).approval_state is None
        ):
            passed = self.candidates[letter][0] >= (9 if self.policy == "strict" else 5)
            self.evaluations.append(
                wrap_unsigned(build_evaluation(candidate.inputs, passed, len(self.evaluations) + 1))
            )
            baseline = next((ref.sha256 for ref in candidate.inputs.build_request().baseline), None)
            outcome = {"letter": letter, "policy": self.policy, "passed": passed, "baseline": baseline}
            self.outcomes[candidate.inputs.request_id] = outcome | dict.fromkeys(DecisionType, False)

    @rule(letter=letters, decision_type=st.sampled_from(DecisionType))
    def create_decision(self, letter, decision_type):
        approval_state = (
            self.get_candidate(letter, self.build_ledger_state()).approval_state
            if letter in self.candidates
            else None
        )
        if approval_state or decision_type is DecisionType.REJECT:
            self.time += 1
            request_id = (
                approval_state.sealed.record.request_id if decision_type is not DecisionType.REJECT else None
            )
            attribution = {"decided_by": "approver", "decided_at": f"{self.time:06d}", "id": str(self.time)}
            self.decisions.append(
                DecisionSpec(
                    type=decision_type,
                    candidate=letter,
                    reason="a reason",
                    model=build_decision_model(letter),
                    request_id=request_id,
                    **attribution,
                )
            )
            if request_id:
                self.outcomes[request_id][decision_type] = True

    @precondition(lambda self: not self.hold.paused)
    @rule()
    def complete_rollout(self):
        self.running = self.requested

    @rule()
    def rebuild_lost_ledger(self):
        self.stored = EMPTY
        self.reconcile(crash=False)

    @rule(crash=st.sampled_from([False, False, False, True]))
    def reconcile(self, crash):
        """Run one reconcile. With `crash`, stop after the receipts are written and before the ledger is."""
        ledger_state = self.build_ledger_state()
        snapshot = ClusterSnapshot(self.build_workload(), POLICIES[self.policy], self.decisions)
        while entry := find_unsealed_entry(snapshot, ledger_state, NOON):
            self.history.append(wrap_entry(entry))
            ledger_state = ledger_state.add_entry(self.history[-1])
        if crash:
            return
        candidates = [self.get_candidate(letter, ledger_state) for letter in self.candidates]
        approvals = compute_approvals(
            find_governing_candidates(candidates, snapshot.workload), ledger_state, snapshot
        )
        self.stored = ledger_state.ledger.replace(
            binding=get_binding(snapshot, ledger_state.ledger), approvals=approvals
        )
        self.update_oracle(ledger_state)
        if (
            required := decide_hold_on_reconcile(snapshot.workload, self.stored, snapshot.policy)
        ) != self.hold:
            self.admit_change(self.requested, required)
        governing = next(
            (candidate for candidate in candidates if candidate.inputs.model == MODELS[self.requested]), None
        )
        if (
            governing
            and governing.is_current
            and not governing.superseded_by
            and governing.approval_state.is_accepted
            and self.requested not in self.rejected
        ):
            assert self.hold.owner is None, "an approved model is still held"

    def update_oracle(self, ledger_state):
        last_decisions = {
            decision.candidate: decision.type
            for decision in self.decisions
            if decision.type is not DecisionType.SIGN_OFF
        }
        self.rejected = {
            letter for letter, decision_type in last_decisions.items() if decision_type is DecisionType.REJECT
        }
        promoted = {
            letter
            for letter, model in MODELS.items()
            for entry in ledger_state.history
            if entry.type.sets_incumbent and entry.model.id == model.id
        }
        assert promoted - self.served <= {self.running}, "a model that never rolled out counts as served"
        self.served |= promoted


TestReleaseMachine = ReleaseMachine.TestCase
TestReleaseMachine.settings = settings(max_examples=120, stateful_step_count=40)
