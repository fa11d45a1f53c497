"""The progress output of `evaluate --endpoint`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from releasegate.evaluation.collector.pool import ProgressCallback, RequestCounts
from releasegate.text import escape_control_characters
from releasegate.uris import redact_uri


@contextmanager
def show_collection_progress(url: str, output_directory: Path) -> Iterator[ProgressCallback]:
    """Show a progress bar on a terminal, and print the request counts when the collection succeeds."""
    console, latest = Console(stderr=True), RequestCounts()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task_id = progress.add_task(f"collecting the {output_directory.name}", total=None)

        def update_progress(counts: RequestCounts) -> None:
            nonlocal latest
            latest = counts
            progress.update(task_id, completed=counts.completed, total=counts.total)

        yield update_progress
    failures = "".join(f"; {count:,} failed with {error}" for error, count in latest.errors.most_common(3))
    summary = f"{latest.completed:,} requests to {redact_uri(url)}{failures}; kept in {output_directory}"
    print(escape_control_characters(summary), file=sys.stderr)
