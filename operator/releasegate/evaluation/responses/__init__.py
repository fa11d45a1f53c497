"""The responses suite. A gate's `evaluate_gate` takes evidence, and its `evaluate_counts` takes counts."""
