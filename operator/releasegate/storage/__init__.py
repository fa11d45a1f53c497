"""File access by URI, verified by digest."""
