"""Signing and verification of receipts, ledgers and decisions."""
