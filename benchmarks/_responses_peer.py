"""Reference script for risk class C2: python -m benchmarks._responses_peer RESULTS BASELINE."""

import hashlib
import json
import sys
from pathlib import Path

import pandas as pd
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

COLUMNS = ["id", "run", "slice", "passed"]


def read_examples(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        hashlib.file_digest(file, "sha256")
    if path.suffix == ".csv":
        rows = pd.read_csv(path, engine="pyarrow", usecols=COLUMNS)
    elif path.suffix == ".parquet":
        rows = pd.read_parquet(path, columns=COLUMNS)
    elif path.suffix == ".jsonl":
        rows = pd.read_json(path, engine="pyarrow", lines=True)
    else:
        rows = pd.DataFrame(json.loads(path.read_bytes()), columns=COLUMNS)
    if rows.duplicated(["id", "run"]).any():
        sys.exit("duplicate (id, run) pair")
    return rows.groupby("id", sort=False).agg(
        rate=("passed", "mean"), runs=("passed", "size"), slice=("slice", "first")
    )


def main() -> None:
    candidate, baseline = (read_examples(Path(argument)) for argument in sys.argv[1:])
    slices = candidate.groupby("slice")["rate"].agg(["sum", "size", "mean"])
    differences = candidate["rate"].reindex(baseline.index, fill_value=0) - baseline["rate"]
    gate_values = {
        "passRate": candidate["rate"].mean(),
        "worstSlice": slices["mean"].min(),
        "regression": differences.mean(),
        "consistency": candidate["rate"].between(0, 1, inclusive="neither").mean(),
        "enoughRuns": bool(candidate["runs"].min() >= 3),
        "interval": proportion_confint(candidate["rate"].sum(), len(candidate), method="wilson"),
        "sliceIntervals": [
            list(bounds) for bounds in proportion_confint(slices["sum"], slices["size"], method="wilson")
        ],
        "pairedInterval": DescrStatsW(differences).tconfint_mean(),
    }
    print(json.dumps(gate_values))


if __name__ == "__main__":
    main()
