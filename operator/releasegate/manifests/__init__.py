"""Manifest files, loaded as kubectl loads them."""
