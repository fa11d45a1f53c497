"""Escaping of untrusted text for terminal output."""


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters, so that `text` cannot inject terminal control sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
