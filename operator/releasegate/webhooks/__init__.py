"""Admission webhooks: the hold on workloads, and the validation of releasegate's resources."""
