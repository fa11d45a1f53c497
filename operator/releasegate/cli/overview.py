"""The output of `releasegate status -A`."""

from releasegate.cli.output import Format, print_json, print_table
from releasegate.json_types import Json


def print_overview(overview: Json, output: Format) -> None:
    if output is Format.JSON:
        print_json(overview)
    elif overview["workloads"]:
        header = ("NAMESPACE", "WORKLOAD", "STATE", "AGE", "WHY", "CHANGE")
        print_table(header, map(_format_row, overview["workloads"]))
    else:
        print("No workload is held, blocked, bypassed or rolling out.")


def _format_row(row: Json) -> tuple[str, ...]:
    hunks = [f"{change['field']}: {hunk}" for change in row["changes"] for hunk in change["diff"]]
    change = f"{hunks[0]} (and more)" if len(hunks) > 1 else "".join(hunks)
    return row["namespace"], row["workload"], row["state"], format_age(row["ageSeconds"]), row["why"], change


def format_age(seconds: int) -> str:
    """Use the largest unit of which at least two have elapsed."""
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next(
        (f"{seconds // length}{unit}" for unit, length in units if seconds >= 2 * length), f"{seconds}s"
    )
