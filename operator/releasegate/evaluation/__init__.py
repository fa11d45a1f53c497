"""The code that runs in a Job, and in the offline commands: read or collect evidence, and evaluate gates."""
