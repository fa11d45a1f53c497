"""The Prometheus checks of a plan."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from releasegate.api.base import ApiModel

ARM_LABELS = ("namespace", "pod")
"""The labels that distinguish the new model's series from the incumbent's."""

CheckName = Annotated[str, Field(max_length=63, pattern=r"^[a-zA-Z][-a-zA-Z0-9_]*$")]
_LabelName = Annotated[str, Field(max_length=200, pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]

_PresetName = Literal[
    "http-errors",
    "http-latency",
    "http-empty",
    "vllm-errors",
    "vllm-aborted",
    "vllm-truncated",
    "vllm-empty",
    "vllm-time-to-first-token",
    "vllm-time-per-output-token",
]


class _Preset(NamedTuple):
    kind: Literal["bad", "good"]
    metric: str
    """A counter or, if `label` is `le`, a histogram."""
    label: str
    pattern: str | None = None
    """None if the check's `le` gives it."""


_PRESETS: dict[_PresetName, _Preset] = {
    "http-errors": _Preset("bad", "http_requests_total", "code", "5.."),
    "http-latency": _Preset("good", "http_request_duration_seconds", "le"),
    "http-empty": _Preset("bad", "http_response_size_bytes", "le"),
    "vllm-errors": _Preset("bad", "http_requests_total", "status", "5.."),
    "vllm-aborted": _Preset("bad", "vllm:request_success_total", "finished_reason", "abort|error"),
    "vllm-truncated": _Preset("bad", "vllm:request_success_total", "finished_reason", "length|repetition"),
    # The end-of-sequence token counts as generated.
    "vllm-empty": _Preset("bad", "vllm:request_generation_tokens", "le", "1"),
    "vllm-time-to-first-token": _Preset("good", "vllm:time_to_first_token_seconds", "le"),
    "vllm-time-per-output-token": _Preset("good", "vllm:request_time_per_output_token_seconds", "le"),
}


def _reject_reserved_labels(labels: dict[str, str]) -> dict[str, str]:
    if reserved := [name for name in labels if name in ARM_LABELS or name.startswith("__")]:
        raise ValueError(f"remove {' and '.join(reserved)}; the operator selects the Pods and the metric")
    return labels


_Labels = Annotated[
    dict[_LabelName, Annotated[str, Field(max_length=1000)]],
    Field(max_length=16),
    AfterValidator(_reject_reserved_labels),
]


class Counter(ApiModel):
    metric: Annotated[str, Field(max_length=200, pattern=r"^[a-zA-Z_:][a-zA-Z0-9_:]*$")]
    """The name of a counter, or of a histogram's _bucket or _count series."""
    labels: _Labels = Field(default_factory=dict)
    """Count only the series whose labels fully match these regular expressions: {code: "5.."}."""


class CounterWithoutProbes(Counter):
    """A counter whose queries exclude health probes and scrapes. It is not a field type of the API."""


class Check(ApiModel):
    """A rate of bad events (`preset`, `bad` or `good`), or a plain threshold on a `query`."""

    name: CheckName
    """The name of the check in steps, messages and metrics."""
    preset: _PresetName | None = None
    """A predefined rate, which sets `bad` or `good`, and `total`."""
    le: Annotated[float, Field(ge=0, le=1e15)] | None = None
    """The histogram bucket of a preset: the slowest good time in seconds or, for http-empty, the largest
    empty response in bytes. It must be one of the histogram's bounds."""
    labels: _Labels | None = None
    """Restrict a preset to the series whose labels fully match these regular expressions."""
    status_label: _LabelName | None = None
    """The label that has the HTTP status, for the preset http-errors. Default: code."""
    bad: Counter | None = None
    """The counter of bad events, such as errors, refusals or negative feedback."""
    good: Counter | None = None
    """The counter of good events, such as a histogram's bucket of fast requests. All others are bad."""
    total: Counter | None = None
    """The counter of all events, good and bad. Default: the plan's `requests`."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.01
    """To pass, the rate must be shown to be less than this far above the incumbent's."""
    ceiling: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The maximum rate at the 100% step, where no incumbent is left to compare with."""
    query: Annotated[str, Field(pattern=r"\S", max_length=4000)] | None = None
    """PromQL that returns one number. $canary (or $shadow) and $stable expand to label matchers that
    select each side's Pods: sum(queue_depth{$canary})."""
    min: float | None = None
    """The minimum value of the query."""
    max: float | None = None
    """The maximum value of the query."""
    allowed_breaches: Annotated[int, Field(ge=0, le=1000)] = 0
    """The number of polls in one step that may find the query out of bounds without a rollback."""

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if sum(source is not None for source in (self.preset, self.bad, self.good, self.query)) != 1:
            raise ValueError("set exactly one of bad, good and query, or a preset")
        self._validate_preset_fields()
        if self.query is None:
            if self.min is not None or self.max is not None or self.allowed_breaches:
                raise ValueError(
                    "min, max and allowedBreaches require query; a rate has tolerance and ceiling"
                )
        elif self.total or self.ceiling:
            raise ValueError("total and ceiling require bad or good; a query has min and max")
        elif self.min is None and self.max is None:
            raise ValueError("set min or max, or the query can never fail")
        elif self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so the query can never pass")
        return self

    def _validate_preset_fields(self) -> None:
        if self.status_label and self.preset != "http-errors":
            raise ValueError("statusLabel requires the preset http-errors")
        if self.preset is None:
            if self.le is not None or self.labels is not None:
                raise ValueError("le and labels require preset; bad and good have their own labels")
            return
        preset = _PRESETS[self.preset]
        if self.total:
            raise ValueError(f"remove total; the preset {self.preset} sets it")
        if (label := self.status_label or preset.label) in (self.labels or {}):
            raise ValueError(f"remove {label} from labels; the preset {self.preset} sets it")
        if preset.pattern is None and self.le is None:
            raise ValueError(f"the preset {self.preset} requires le, a bucket bound of {preset.metric}")
        if preset.pattern is not None and self.le is not None:
            raise ValueError(f"remove le; the preset {self.preset} has no bound to set")

    def expand_preset(self) -> Self:
        """Return the check with the counters that its preset defines."""
        if self.preset is None:
            return self
        preset, labels = _PRESETS[self.preset], self.labels or {}
        subset_suffix, total_suffix = ("_bucket", "_count") if preset.label == "le" else ("", "")
        subset_labels = labels | {self.status_label or preset.label: preset.pattern or repr(self.le)}
        return self.replace(
            total=CounterWithoutProbes(metric=preset.metric + total_suffix, labels=labels),
            **{preset.kind: CounterWithoutProbes(metric=preset.metric + subset_suffix, labels=subset_labels)},
        )

    @property
    def is_rate(self) -> bool:
        return self.query is None
