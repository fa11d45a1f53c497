"""A Kubernetes node that needs no Docker and no registry, isolated in its own Linux namespaces.

It cannot reach the host's network, and all its processes and mounts end when its init process exits.
"""
