"""Pure release logic: model identity, policy, verdict, ledger, hold and approvals."""
