"""Timestamps in the Kubernetes format: RFC 3339 in UTC, to the second, so that they sort as text."""

from datetime import UTC, datetime


def get_now() -> datetime:
    return datetime.now(UTC)


def format_timestamp(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def get_seconds_since(timestamp: str, now: datetime) -> float:
    return (now - datetime.fromisoformat(timestamp)).total_seconds()
