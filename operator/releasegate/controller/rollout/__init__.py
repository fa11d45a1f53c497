"""Shadow and canary plans: their Pods, traffic routing and metric analysis."""
