"""Kubernetes API access, shared by the operator and the command line."""
