"""Job execution: the Job manifests, their state, and retries."""
