"""Derives the state of a Job from its status and its Pod's: running, blocked, failed or completed. No I/O."""

from dataclasses import dataclass
from datetime import datetime

from releasegate.clock import get_seconds_since
from releasegate.controller.jobs.image_identity import ImageIdentity, get_image_identity
from releasegate.controller.jobs.retry import Failure
from releasegate.evaluation.protocol import PREPARE_FAILED_EXIT_CODE
from releasegate.json_types import Json
from releasegate.kube.objects import get_annotations, get_condition, get_name
from releasegate.kube.pods import get_container_statuses, is_terminating
from releasegate.names import GROUP

PREPARE_CONTAINER, USER_CONTAINER, GATE_CONTAINER = "prepare", "user", "gate"
"""In execution order. The last reports the result. The others exist only in a Job with a user's container."""
RESULT_ANNOTATION = f"{GROUP}/answer"
FAILURE_ANNOTATION, PREVIOUS_FAILURE_ANNOTATION = f"{GROUP}/failure", f"{GROUP}/earlier-failure"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


@dataclass(frozen=True)
class BlockedPod:
    """The Pod cannot start, and Kubernetes keeps retrying."""

    reason: str
    message: str
    timeout_seconds: float
    """The Pod's age at which the try counts as failed, and its slot is freed."""


@dataclass(frozen=True)
class CompletedPod:
    pod: Json
    result_digest: str
    """The termination message, which is the digest of the result line in the log."""


type JobState = CompletedPod | Failure | BlockedPod | None


def get_failure(job: Json, annotation: str = FAILURE_ANNOTATION) -> Failure | None:
    text = get_annotations(job).get(annotation)
    return Failure.model_validate_json(text) if text else None


def is_using_slot(job: Json) -> bool:
    """Return whether `job` counts towards maxRunningJobs. Kueue limits the Jobs in its own queues."""
    has_outcome = get_annotations(job).keys() & {FAILURE_ANNOTATION, RESULT_ANNOTATION}
    is_finished = has_outcome or get_condition(job, "Complete") or get_condition(job, "Failed")
    return not is_finished and QUEUE_LABEL not in job["metadata"]["labels"]


def get_age_seconds(resource: Json, now: datetime) -> float:
    start_time = resource.get("status", {}).get("startTime")
    return get_seconds_since(start_time or resource["metadata"]["creationTimestamp"], now)


def has_started(pod: Json) -> bool:
    """Return whether `pod` has started. It is Pending while a user's container, an init container, runs."""
    states = _get_container_states(pod)
    is_prepare_started = PREPARE_CONTAINER in states and "waiting" not in states[PREPARE_CONTAINER]
    return is_prepare_started or pod["status"].get("phase") != "Pending"


def has_rewritten_image(job: Json, pod: Json) -> bool:
    """Return whether any container's image reference in `pod` differs from that in the template of `job`."""
    expected, actual = _get_containers(job["spec"]["template"]), _get_containers(pod)
    return any(expected[name]["image"] != actual.get(name, {}).get("image") for name in expected)


def get_job_state(job: Json, pod: Json | None, operator_image: ImageIdentity | None = None) -> JobState:
    """Return the state of `job`, or None while it is starting or running with no error.

    Completion is read from the container and not from the Job, because a sidecar may keep running.
    `operator_image` is what the operator's own Pod runs. Every container but the user's may run it too.
    """
    if pod and (state := _get_pod_state(job, pod, operator_image)):
        return state
    if failed := get_condition(job, "Failed"):
        if failed.get("reason") == "DeadlineExceeded":
            return Failure(reason="timed_out", message="the Job timed out; raise jobTemplate.timeoutSeconds")
        if pod is None or is_terminating(pod):
            return Failure(reason="pod_deleted", message="the Job's Pod was deleted before it gave a result")
        if pod["status"].get("phase") == "Failed":
            message = f"the Job's Pod failed: {pod['status'].get('message', '')}"
            return Failure(reason="pod_failed", message=message)
    if pod is None and get_condition(job, "Complete"):
        return Failure(reason="pod_deleted", message="the Job's Pod was deleted before its result was read")
    return None


def _get_pod_state(job: Json, pod: Json, operator_image: ImageIdentity | None) -> JobState:
    scheduled = get_condition(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        detail = scheduled.get("message")
        return BlockedPod("unschedulable", f"the Job's Pod cannot be scheduled: {detail}", 900)
    states = _get_container_states(pod)
    for name, container in _get_containers(job["spec"]["template"]).items():  # in execution order
        state = states.get(name, {})
        if "terminated" not in state:
            return _diagnose_waiting(_get_containers(pod).get(name, container), state.get("waiting", {}))
        if state["terminated"]["exitCode"] != 0 or state["terminated"].get("reason") == "OOMKilled":
            return _diagnose_termination(pod, name, state["terminated"])
        if message := _describe_alteration(container, pod, operator_image):
            return Failure(reason="pod_altered", message=message)
    return CompletedPod(pod, states[GATE_CONTAINER]["terminated"].get("message", "").strip())


def _diagnose_waiting(container: Json, waiting: Json) -> BlockedPod | None:
    if waiting.get("reason") in _PULL_REASONS:
        message = f"the image {container['image']} cannot be pulled; check it and its pull secret"
        return BlockedPod("image_not_pulled", message, 120)
    if waiting.get("reason", "").startswith("CreateContainer"):
        return BlockedPod("cannot_start", f"the Job's container cannot start: {waiting.get('message')}", 120)
    return None


def _diagnose_termination(pod: Json, name: str, termination: Json) -> Failure | None:
    is_user_container = name == USER_CONTAINER
    subject = "your container" if is_user_container else "the Job"
    if termination.get("reason") == "OOMKilled":
        limit = "its resources.limits.memory" if is_user_container else "jobTemplate.resources.limits.memory"
        message = f"{subject} ran out of memory (OOMKilled); raise {limit}"
        return Failure(reason="out_of_memory", message=message)
    if is_terminating(pod) or pod["status"].get("reason"):
        return None  # the Pod was stopped, and the Job's condition will report the cause
    exit_code, detail = termination["exitCode"], termination.get("message", "")
    if name == PREPARE_CONTAINER and exit_code == PREPARE_FAILED_EXIT_CODE:
        return Failure(reason="evidence_unavailable", message=detail[:2000])
    # The termination message of a user's container may contain credentials, unless the runtime wrote it.
    detail = "" if is_user_container and termination.get("reason") != "StartError" else detail[:300]
    command = f"kubectl logs {get_name(pod)}" + (f" -c {name}" if name != GATE_CONTAINER else "")
    message = f"{subject} ended with exit code {exit_code}; see `{command}` {detail}"
    return Failure(reason="crashed", message=message.strip())


def _get_container_states(pod: Json) -> dict[str, Json]:
    return {status["name"]: status["state"] for status in get_container_statuses(pod)}


def _get_containers(pod: Json) -> dict[str, Json]:
    """Return the containers of a Pod or template by name, without the sidecars that a webhook has added."""
    containers = [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]
    by_name = {container["name"]: container for container in containers}
    names = (PREPARE_CONTAINER, USER_CONTAINER, GATE_CONTAINER)
    return {name: by_name[name] for name in names if name in by_name}


def _describe_alteration(expected: Json, pod: Json, operator_image: ImageIdentity | None) -> str | None:
    """Return None if `pod` ran the container `expected`. A webhook may add variables and rename its image."""
    name = expected["name"]
    actual = _get_containers(pod).get(name)
    if actual is None or not _has_same_invocation(expected, actual):
        return f"the container {name} of the Job's Pod has another command, args or env than the Job's"
    image = get_image_identity(pod, actual)
    if image.matches_image(ImageIdentity(expected["image"])):
        return None
    if name != USER_CONTAINER and operator_image and image.matches_image(operator_image):
        return None
    setting = "its image in the EvalConfig" if name == USER_CONTAINER else "the chart's image.tag"
    return (
        f"the container {name} of the Job's Pod ran the image {image.reference}, which cannot be verified "
        f"to be {expected['image']}; pin {setting} to a digest, and let no webhook change that digest"
    )


def _has_same_invocation(expected: Json, actual: Json) -> bool:
    """Return whether `actual` has the command, the args and every environment variable of `expected`."""
    # Of two variables with one name, the last takes effect.
    expected_env, actual_env = (
        {entry["name"]: entry for entry in container.get("env", [])} for container in (expected, actual)
    )
    has_same_command = all(expected.get(key) == actual.get(key) for key in ("command", "args"))
    return has_same_command and expected_env.items() <= actual_env.items()
