"""Generates an EvalConfig and a ModelCandidate from a workload and a results file."""
