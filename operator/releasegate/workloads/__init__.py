"""One adapter for each workload kind: the only code that depends on the structure of a workload."""
