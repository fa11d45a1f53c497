"""The procedures behind the commands that use a cluster."""
