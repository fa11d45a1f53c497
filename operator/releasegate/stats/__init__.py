"""Statistics as pure functions of numbers. Nothing here depends on gates or evidence."""
