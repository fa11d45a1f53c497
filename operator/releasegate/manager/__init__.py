"""The operator's process: kopf wiring, the work loop, certificates and signing keys."""
