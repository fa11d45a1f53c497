"""Settings of the clustering suite."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import AwareDatetime, Field
from pydantic.alias_generators import to_camel

from releasegate.api.base import ApiModel, Name
from releasegate.api.evidence import FileRef
from releasegate.api.gate import GateSettings, Severity, Stricter
from releasegate.json_types import Json

KEY_VARIABLE = "RELEASEGATE_ARTIFACT_KEY"

MinShare = Annotated[float, Field(ge=0, le=1), Stricter.HIGHER]
MaxShare = Annotated[float, Field(ge=0, le=1), Stricter.LOWER]
MinScore = Annotated[float, Field(ge=-1, le=1), Stricter.HIGHER]


class HardGate(GateSettings):
    suite_severity = Severity.HARD


class SoftGate(GateSettings):
    suite_severity = Severity.SOFT


class Coverage(HardGate):
    min: MinShare = 0.85
    """The minimum share of records that are in a loop of minCluster members or more."""
    min_cluster: Annotated[int, Field(ge=1, le=10**9), Stricter.HIGHER] = 3
    """The minimum size of a loop whose members count as covered."""


class Silhouette(HardGate):
    min: MinScore = 0.20
    """The minimum mean centroid silhouette."""


class Degeneracy(HardGate):
    max_share: MaxShare = 0.40
    """The maximum share of all records in any one loop."""
    min_loop_ratio: MinShare = 0.00001
    """The minimum number of loops per record. At least two loops are always required."""
    max_loop_ratio: MaxShare = 0.40
    """The maximum number of loops per record."""


class Crosscheck(SoftGate):
    min: MinScore = 0.90
    """The minimum adjusted Rand index against the second algorithm."""


class Holdout(HardGate):
    min: MinShare = 0.55
    """The minimum share of held-out records whose five nearest neighbours vote for their own loop."""


class Golden(HardGate):
    min: MinScore = 0.70
    """The minimum adjusted Rand index against spec.golden."""


class Abstention(SoftGate):
    max: MaxShare = 0.15
    """The maximum share of held-out records whose margin is under the artifact's theta."""


class Margin(SoftGate):
    min: Annotated[float, Field(ge=0, le=2), Stricter.HIGHER] = 0.05
    """The minimum median gap between the cosines of the nearest centroid and the next."""


class ArtifactSize(SoftGate):
    max_mb: Annotated[float, Field(ge=0, le=10**9), Stricter.LOWER] = 500
    """The maximum size of the artifact's files as stored, in millions of bytes."""


class MembershipGate(GateSettings):
    needs_baseline = True

    shared_only: Annotated[bool, Stricter.LOWER] = False
    """Exclude members that are no longer in the corpus, as with a sliding window. Otherwise they count as
    lost."""


class IdentityPreservation(MembershipGate, HardGate):
    min: MinShare = 0.90
    """The minimum share of the incumbent's loops in which most members keep their loop id."""
    min_cluster: Annotated[int, Field(ge=1, le=10**9), Stricter.LOWER] = 3
    """The minimum size of an incumbent's loop that is counted."""


class Churn(MembershipGate, SoftGate):
    max_loops: Annotated[int, Field(ge=0, le=10**9), Stricter.LOWER] = 2
    """The maximum number of the incumbent's loops that exceed `budget`."""
    budget: MaxShare = 0.25
    """The share of its members that a loop may lose."""


class IncumbentAgreement(HardGate):
    needs_baseline = True

    min: MinShare = 0.95
    """The minimum share of spec.pinned that stays in the loop that the incumbent gave it."""


class GoldenDelta(HardGate):
    needs_baseline = True

    max_drop: Annotated[float, Field(ge=0, le=2), Stricter.LOWER] = 0.02
    """The maximum decrease from the incumbent's adjusted Rand index against spec.golden."""


class AbstentionDelta(SoftGate):
    needs_baseline = True

    max_rise: Annotated[float, Field(ge=0, le=10**6), Stricter.LOWER] = 0.50
    """The maximum increase in abstention on spec.replay, relative to the incumbent's."""
    window_days: Annotated[int, Field(ge=1, le=3650)] = 7
    """The number of days of traffic before the evaluation that are replayed."""


class ClusteringGates(ApiModel):
    determinism: HardGate | None = None
    """E-DET: evidence.twin, an independent training run, has the same determinism hash."""
    coverage: Coverage | None = None
    """E-COV: most records are in a loop of at least minCluster members."""
    silhouette: Silhouette | None = None
    """E-SIL: records are nearer to their own loop's centroid than to any other."""
    degeneracy: Degeneracy | None = None
    """E-DEG: no loop dominates, and the loop count is in proportion to the corpus."""
    crosscheck: Crosscheck | None = None
    """E-AGR: a second algorithm finds a similar partition."""
    holdout: Holdout | None = None
    """E-HOLD: a held-out record's nearest neighbours are in its own loop."""
    golden: Golden | None = None
    """E-GOLD: the loops agree with spec.golden. No other gate measures correctness."""
    invariance: HardGate | None = None
    """E-PROBE: duplicate rows, field order, whitespace and case move no record."""
    abstention: Abstention | None = None
    """E-ABST: few held-out records are ambiguous between two loops."""
    margin: Margin | None = None
    """E-MARG: the nearest centroid is clearly nearer than the second."""
    artifact_size: ArtifactSize | None = None
    """E-SIZE: the artifact is small enough to serve."""
    identity_preservation: IdentityPreservation | None = None
    """R-IDP: the incumbent's loops keep their ids."""
    churn: Churn | None = None
    """R-CHURN: few of the incumbent's loops lose many members."""
    incumbent_agreement: IncumbentAgreement | None = None
    """R-REG: the records in spec.pinned stay in their loops."""
    golden_delta: GoldenDelta | None = None
    """R-GOLDΔ: agreement with spec.golden decreases by at most maxDrop."""
    abstention_delta: AbstentionDelta | None = None
    """R-OUTΔ: abstention on recent traffic increases by at most maxRise."""


class Separation(ApiModel):
    partition: float
    """The score of the calibrated partition."""
    shuffled: float
    """The best score of its label-shuffled copies."""


class Calibration(ApiModel):
    """The output of `releasegate calibrate`."""

    measured_at: AwareDatetime
    """The time of the measurement. The record is valid for 90 days."""
    artifact: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    """The content hash of the artifact that was measured."""
    records: Annotated[int, Field(ge=1, le=10**9)]
    """The artifact's record count. The calibration is valid for corpora of half to twice this size."""
    dimensions: Annotated[int, Field(ge=1, le=10**9)]
    """The dimension of the artifact's vectors."""
    embedding_model: Annotated[str, Field(max_length=500)] | None = None
    """The embedding model that its manifest names."""
    scores: Annotated[dict[str, Separation], Field(min_length=1, max_length=16)]
    """The scores, by gate name."""


class EncryptionKeyRef(ApiModel):
    name: Name
    """A Secret in this namespace."""
    key: Annotated[str, Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")] = "key"
    """The key of the Secret's entry that contains the encryption key."""


class DegenerateSetting(NamedTuple):
    """A threshold, with the score at which a degenerate partition meets it."""

    gate: str
    setting: str
    score: float
    model: str
    direction: Stricter = Stricter.HIGHER

    def __str__(self) -> str:
        return f"gates.{to_camel(self.gate)}.{to_camel(self.setting)}"


DEGENERATE_SETTINGS = (
    DegenerateSetting("coverage", "min", 0, "a partition of singletons"),
    DegenerateSetting("coverage", "min_cluster", 1, "a partition of singletons"),
    DegenerateSetting("silhouette", "min", -0.47, "a shuffled partition"),
    DegenerateSetting("degeneracy", "max_share", 1, "one giant loop", Stricter.LOWER),
    DegenerateSetting("degeneracy", "max_loop_ratio", 1, "a partition of singletons", Stricter.LOWER),
    DegenerateSetting("holdout", "min", 0.03, "a shuffled partition"),
    DegenerateSetting("golden", "min", 0, "a shuffled partition"),
    DegenerateSetting("identity_preservation", "min", 0, "a shuffled partition"),
    DegenerateSetting("incumbent_agreement", "min", 0, "a shuffled partition"),
)


def find_degenerate_settings(gates: ClusteringGates) -> Iterator[DegenerateSetting]:
    """Yield the thresholds of `gates` that are so low that they require a calibration record."""
    for degenerate in DEGENERATE_SETTINGS:
        settings = getattr(gates, degenerate.gate)
        if settings is None:
            continue
        if (getattr(settings, degenerate.setting) - degenerate.score) * degenerate.direction.value <= 0:
            yield degenerate


class ClusteringSpec(ApiModel):
    """The fields of an EvalConfig's spec that only the clustering suite reads."""

    golden: FileRef | None = None
    """A table of id and label: the true groups, for the golden and goldenDelta gates."""
    pinned: FileRef | None = None
    """A table with a column id: the records that must stay in their loops, for incumbentAgreement."""
    replay: FileRef | None = None
    """A table of time and embedding: recent traffic, for abstentionDelta."""
    calibration: Calibration | None = None
    """The record that `releasegate calibrate` prints. A threshold at a degenerate value needs one."""
    encryption_key: EncryptionKeyRef | None = None
    """The Secret with the key of encrypted artifacts. Only the gate Job reads it."""

    def build_job_env(self) -> list[Json]:
        if self.encryption_key is None:
            return []
        return [{"name": KEY_VARIABLE, "valueFrom": {"secretKeyRef": self.encryption_key.to_json()}}]


def find_floor_errors(gates: ClusteringGates, calibration: Calibration | None) -> Iterator[str]:
    for degenerate in find_degenerate_settings(gates):
        value = getattr(getattr(gates, degenerate.gate), degenerate.setting)
        if calibration is None:
            yield (
                f"{degenerate} is {value:g}, and {degenerate.model} scores {degenerate.score:g}: tighten it, "
                "or put a fresh record from `releasegate calibrate` in spec.calibration"
            )
        elif (scores := calibration.scores.get(degenerate.gate)) and value <= scores.shuffled:
            yield (
                f"{degenerate} is {value:g}, and spec.calibration has shuffled at {scores.shuffled:g}: "
                "raise it"
            )
