-- Argo CD health check for a ModelCandidate. It needs none of Lua's optional libraries.
local status = obj.status or {}
if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "Waiting for releasegate to see this change"}
end

local is_true, reasons = {}, {}
for _, condition in ipairs(status.conditions or {}) do
  is_true[condition.type] = condition.status == "True"
  reasons[condition.type] = condition.reason
end

-- These states can last until another commit, which Argo CD applies only after the running sync has failed.
local needs_commit = {AwaitingUpstream = true, EvalConfigNotFound = true, ModelMismatch = true}

local health = "Progressing"
if is_true.Stalled or needs_commit[reasons.Reconciling or ""] then
  health = "Degraded"
elseif is_true.Ready then
  health = "Healthy"
elseif status.phase == "AwaitingSignOff" then
  health = "Suspended"
elseif status.phase == "Evaluating" and status.verdict == "Inconclusive" then
  -- The evidence is invalid or a Job failed. The operator retries, but the error may be permanent.
  health = "Degraded"
end
return {status = health, message = status.message or ""}
