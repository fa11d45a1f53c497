"""Builds the Jobs that run a user's container. No I/O.

The prepare container first copies verified inputs for it. The gate container then processes its output,
and reports a result as a gate Job does. The user's container therefore needs neither the storage
credentials nor the result protocol.
"""

import posixpath
from collections.abc import Sequence

from releasegate.api.collect import Container, CustomGate
from releasegate.api.evidence import FileRef, to_list
from releasegate.controller.jobs.spec import JobOptions, build_gate_container, build_job, build_json_variable
from releasegate.controller.jobs.state import PREPARE_CONTAINER, USER_CONTAINER
from releasegate.controller.settings import Settings
from releasegate.evaluation.protocol import (
    INPUT_DIRECTORY,
    OUTPUT_DIRECTORY,
    TASK_VARIABLE,
    Task,
    get_input_paths,
)
from releasegate.json_types import Json
from releasegate.release.approvals import ResolvedCandidate
from releasegate.release.benchmarks import split_request
from releasegate.release.request import EvaluationRequest

_BENCHMARKS_INPUT = "benchmarks"


def build_twin_job(
    candidate: ResolvedCandidate, trainer: Container, output_uri: str, settings: Settings
) -> Json:
    task = _add_inputs(
        Task(action="twin", output_uri=output_uri), candidate.inputs.build_request(), with_baseline=True
    )
    model, options = candidate.inputs.model.values, JobOptions(output_uri=output_uri)
    return build_user_job(candidate, "twin", trainer, model, task, [], options, settings)


def build_custom_gate_job(
    candidate: ResolvedCandidate, gate: CustomGate, request: EvaluationRequest, settings: Settings
) -> Json:
    task = _add_inputs(Task(action="custom", gate=gate.name), request, gate.baseline)
    model = candidate.inputs.model.values
    return build_user_job(candidate, f"custom-{gate.name}", gate, model, task, [], JobOptions(), settings)


def _add_inputs(task: Task, request: EvaluationRequest, with_baseline: bool) -> Task:
    inputs: dict[str, list[FileRef]] = {}
    for benchmark, own in split_request(request).items():
        prefix = f"{_BENCHMARKS_INPUT}/{benchmark}/" if benchmark else ""
        inputs |= {
            f"{prefix}dataset": to_list(own.policy.dataset),
            f"{prefix}results": to_list(own.evidence.results),
            f"{prefix}artifact": to_list(own.evidence.artifact),
            f"{prefix}baseline": own.baseline if with_baseline else [],
        }
    artifacts = ["artifact"] if request.policy.suite_traits.gates_results else ["artifact", "baseline"]
    return task.replace(inputs={name: refs for name, refs in inputs.items() if refs}, artifacts=artifacts)


def build_task_container(
    candidate: ResolvedCandidate, task: Task, settings: Settings, env: Sequence[Json] = ()
) -> Json:
    task_variable = build_json_variable(TASK_VARIABLE, task.to_json())
    return build_gate_container(candidate, [*env, task_variable], settings)


def build_user_job(
    candidate: ResolvedCandidate,
    step: str,
    container: Container,
    model: Json,
    task: Task,
    env: list[Json],
    options: JobOptions,
    settings: Settings,
) -> Json:
    """Return a Job that runs `container` for the model values `model`, and then `task` on its output."""
    input_mount, output_mount = (
        {"name": "input", "mountPath": INPUT_DIRECTORY},
        {"name": "output", "mountPath": OUTPUT_DIRECTORY},
    )
    prepare = build_task_container(candidate, task.replace(action="prepare"), settings)
    prepare |= {"name": PREPARE_CONTAINER, "volumeMounts": [input_mount]}
    gate = build_task_container(candidate, task, settings, env) | {"volumeMounts": [output_mount]}
    policy = candidate.inputs.policy.spec
    default_env = [
        # The uid has no entry in the image's /etc/passwd, and many tools need a user name and a home.
        {"name": "HOME", "value": "/tmp"},
        {"name": "USER", "value": "releasegate"},
        {"name": "RELEASEGATE_OUTPUT", "value": OUTPUT_DIRECTORY},
        build_json_variable("RELEASEGATE_MODEL", model),
        *(_build_path_variable(name, refs) for name, refs in task.inputs.items()),
        *env,
        *policy.build_job_env(),
    ]
    configured = container.model_dump(mode="json", exclude_none=True, include=set(Container.model_fields))
    user = {
        "resources": policy.job_template.resources or settings.job_resources,
        **configured,
        "name": USER_CONTAINER,
        "env": [*{entry["name"]: entry for entry in [*default_env, *configured.get("env", [])]}.values()],
        "volumeMounts": [input_mount, output_mount, {"name": "home", "mountPath": "/tmp"}],
    }
    file_refs = [ref for refs in task.inputs.values() for ref in refs]
    options = options._replace(init_containers=(prepare, user))
    return build_job(candidate, step, gate, file_refs, options, settings)


def _build_path_variable(name: str, file_refs: list[FileRef]) -> Json:
    """Return the variable with the path of the input `name`: its file, or the directory of several."""
    if name.startswith(f"{_BENCHMARKS_INPUT}/"):  # one variable for the inputs of all benchmarks
        return {"name": "RELEASEGATE_BENCHMARKS", "value": f"{INPUT_DIRECTORY}/{_BENCHMARKS_INPUT}"}
    paths = get_input_paths(name, file_refs)
    path = posixpath.dirname(paths[0]) if len(paths) > 1 else paths[0]
    return {"name": f"RELEASEGATE_{name.upper()}", "value": path.replace("$", "$$")}
