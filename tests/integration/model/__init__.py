"""Draws sequences of user actions, and checks the operator against an independent reference model."""
