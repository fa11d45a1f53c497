-- Argo CD health check for a Deployment. It replaces the built-in check for every Deployment, so it returns
-- the built-in status for one that is not held. It needs none of Lua's optional libraries.
local labels, annotations = obj.metadata.labels or {}, obj.metadata.annotations or {}
local spec, status = obj.spec, obj.status or {}

if spec.paused then
  local pause_owner = labels["releasegate.dev/held"]
  local message = annotations["releasegate.dev/hold-message"] or "Held until releasegate releases the model"
  if pause_owner ~= nil and labels["releasegate.dev/blocked"] == "true" then
    -- Degraded fails the running sync, so that its retry can apply a newer commit.
    return {status = "Degraded", message = message}
  elseif pause_owner == "gate" then
    return {status = "Progressing", message = message}
  end
  return {status = "Suspended", message = "The Deployment is paused"}
end

if (status.observedGeneration or 0) < (obj.metadata.generation or 0) then
  return {status = "Progressing", message = "The Deployment controller has not observed this generation"}
end
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Progressing" and condition.reason == "ProgressDeadlineExceeded" then
    return {status = "Degraded", message = "The rollout exceeded progressDeadlineSeconds"}
  end
end

local desired, total = spec.replicas or 0, status.replicas or 0
local updated, available = status.updatedReplicas or 0, status.availableReplicas or 0
if updated < desired or updated < total or available < updated then
  local counts = updated .. " updated, " .. (total - updated) .. " old, " .. available .. " available"
  return {status = "Progressing", message = "Rolling out to " .. desired .. " replicas: " .. counts}
end
return {status = "Healthy", message = ""}
