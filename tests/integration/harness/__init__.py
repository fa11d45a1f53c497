"""Runs the reconciler and the webhooks in the test process, against a real control plane with no kubelet."""
