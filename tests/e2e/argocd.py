"""Runs the health scripts of examples/gitops in Lua 5.1, with only the globals that Argo CD provides."""

import subprocess

from dev.git_repository import EXAMPLE_DIRECTORY
from dev.tools import get_program

CANDIDATE_SCRIPT = EXAMPLE_DIRECTORY / "argocd/health.lua"
DEPLOYMENT_SCRIPT = EXAMPLE_DIRECTORY / "argocd/deployment-health.lua"
_RUNNER = """
for _, obj in ipairs(%s) do
  local script = setfenv(assert(loadfile(%s)), {obj = obj, ipairs = ipairs, pairs = pairs})
  local health = script()
  assert(type(health.message) == "string")
  print(health.status)
end
"""
HEALTH_BY_PHASE = {
    None: {"Progressing"},
    "Pending": {"Progressing", "Degraded"},
    "Evaluating": {"Progressing", "Degraded"},
    "AwaitingSignOff": {"Suspended"},
    "AwaitingUpstream": {"Degraded"},
    "Blocked": {"Degraded"},
    "Rejected": {"Degraded"},
    "Approved": {"Healthy", "Progressing", "Degraded"},
    "Shadow": {"Progressing"},
    "Canary": {"Progressing"},
    "RolledBack": {"Degraded"},
    "RollingOut": {"Progressing", "Degraded"},
    "Promoted": {"Healthy"},
}


def evaluate_health(resources, script=CANDIDATE_SCRIPT):
    objects = [item | {"metadata": item["metadata"] | {"managedFields": None}} for item in resources]
    source = _RUNNER % (_to_lua(objects), _to_lua(str(script)))
    result = subprocess.run([get_program("lua5.1"), "-"], input=source, capture_output=True, text=True)
    assert not result.stderr, result.stderr
    return result.stdout.split()


def assert_health(candidates):
    for candidate, health in zip(candidates, evaluate_health(candidates), strict=True):
        status = candidate["status"]
        is_current = status["observedGeneration"] == candidate["metadata"]["generation"]
        assert health in HEALTH_BY_PHASE[status.get("phase") if is_current else None], f"{health}: {status}"


def _to_lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{_to_lua(key)}]={_to_lua(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(_to_lua, value)) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else str(value).lower()
