"""Fuzz the readers: any input must give a result or an InputError.

`python -m dev.fuzz [CPU_SECONDS [TARGET...]]` keeps one input for each kind of crash, and exits 1 if any.
"""

import faulthandler
import gzip
import io
import json
import random
import resource
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import polars as pl

import releasegate
from dev import ROOT
from dev.fuzz_engine import fuzz_once, measure_coverage
from releasegate.artifact.manifest import parse_manifest
from releasegate.cli import manifests, pin, receipt_files
from releasegate.errors import InputError
from releasegate.evidence.fetch import Fetcher
from releasegate.evidence.results import read_results
from releasegate.receipts.documents import ledger_object
from releasegate.receipts.keys import Keyring, new_private_key, private_pem
from releasegate.receipts.seal import seal
from releasegate.release.ledger import next_act
from releasegate.resources.evidence import Pinned
from releasegate.resources.ledger import Ledger
from releasegate.resources.receipt import ActType
from releasegate.resources.results import ResultsSpec

FIXTURES = ROOT / "tests/responses/fixtures"
SCRATCH = Path(mkdtemp(prefix="fuzz-"))
KEYS = Keyring.from_pem([], private_pem(new_private_key()))
TIMEOUT_SECONDS = 30
MAX_RSS_KIB = 2 << 20


def results(path: Path, **spec: Any) -> None:
    with Fetcher() as fetcher:
        roles = ["slice", "cost", "latency_ms", "cached"]
        found = read_results([Pinned(uri=str(path))], fetcher, ResultsSpec.parse(spec), roles, None)
    found.summary()
    if "cost" in found.rows:
        found.nano_units("cost")


def manifest(path: Path) -> None:
    loaded = manifests.load([path])
    manifests.config_maps(loaded)
    for kind, model in pin.SPECS.items():
        for each in manifests.of_kind(loaded, kind):
            each.spec(model).to_json()


def artifact(path: Path) -> None:
    if found := parse_manifest(path.read_bytes(), path.name):
        found.content_hash()


def receipt(path: Path) -> None:
    (key := SCRATCH / "key.pub").write_text("".join(KEYS.public_pems().values()))
    given, keyring = receipt_files.gather([str(path)], [key], None, None)
    for each in given:
        each.open(keyring)


def targets() -> Iterator[tuple[str, Callable[[Path], None], bytes]]:
    """A name, its reader, and a sound input to start from."""
    table = pl.DataFrame({"id": ["a", "b"], "passed": [True, False], "slice": "x", "cost": [0.5, None]})
    table.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    for text in (table.write_csv(), table.write_ndjson(), table.write_json()):
        yield "table", results, text.encode()
    yield "table", results, gzip.compress(b"Title\n\nid;label;prediction\n1;0,5;0,5\n")
    yield "parquet", results, parquet.getvalue()
    log = json.loads(gzip.decompress((FIXTURES / "inspect/traps.json.gz").read_bytes()))
    log["samples"] = [each | {"events": each["events"][:1]} for each in log["samples"][:2]]
    yield "inspect", partial(results, format="inspect", score="graded"), json.dumps(log).encode()
    for name, content in {
        "lm-eval": next(FIXTURES.glob("lm-eval/samples_words*")).read_bytes(),
        "inspect": (FIXTURES / "inspect/fresh.eval").read_bytes(),
        "promptfoo": (FIXTURES / "promptfoo.jsonl").read_bytes().partition(b"\n")[0],
        "tau-bench": b'[{"task_id": 0, "trial": 0, "reward": 1.0, "info": {"task": {"instruction": "x"}}}]',
        "junit": (FIXTURES / "pytest.xml").read_bytes(),
    }.items():
        yield name, partial(results, format=name), content
    for page in ("README.md", "docs/clustering.md"):
        text = (ROOT / page).read_text().partition("```yaml")[2].partition("```")[0]
        yield "manifest", manifest, text.encode()
        yield (
            "manifest",
            manifest,
            _json({"kind": "List", "items": [m.body for m in manifests.parse(text, page)]}),
        )
    file = {"sha256": "0" * 64, "stored_sha256": "0" * 64, "size": 1, "path": "a"}
    files = [file | {"name": name} for name in ("embeddings.npy", "assignments.csv")]
    rest = {"config": {"k": 3}, "embedding": {"model": "m"}, "files": files}
    yield "artifact", artifact, _json({"schema": "wm@2", "run_id": "1", "created_at": "", **rest})
    ledger = Ledger(namespace="team", deployment="bot")
    sealed = seal(next_act(ledger, ActType("Bypass"), "2027-01-01T12:00:00Z", "why", by="approver"), KEYS)
    yield "receipt", receipt, _json(sealed["spec"]["envelope"])
    for body in (sealed, ledger_object(ledger, KEYS)):
        yield "receipt", receipt, _json(body)
        yield "receipt", receipt, b"---\n" + _json(body)


def _json(value: Any) -> bytes:
    return json.dumps(value).encode()


def execute_input(name: str, read: Callable[[Path], None], crashes: set[str], data: bytes) -> None:
    """Saves `data` if it causes a kind of crash that is not in `crashes`."""
    (path := SCRATCH / "input").write_bytes(data)
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
    try:
        with suppress(InputError):
            read(path)
    except (Exception, pl.exceptions.PanicException) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([each for each in frames if "releasegate/" in each.filename] or frames)[-1]
        kind = f"{name}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
        if kind not in crashes:
            crashes.add(kind)
            path.rename(SCRATCH / kind)
            print(f"crash: {kind}: {error!r:.200}", flush=True)
    finally:
        faulthandler.cancel_dump_traceback_later()
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > MAX_RSS_KIB:
        sys.exit(f"crash: {name}: peak RSS exceeds {MAX_RSS_KIB >> 20} GiB; the input is in {SCRATCH}")


def main(seconds: str = "60", *names: str) -> int:
    available = list(targets())
    if unknown := set(names) - (known := {name for name, _, _ in available}):
        sys.exit(f"unknown targets {sorted(unknown)}; choose from {sorted(known)}")
    corpora = [(name, read, [seed]) for name, read, seed in available if not names or name in names]
    print(f"After a timeout or a fatal signal, the input is {SCRATCH / 'input'}", flush=True)
    crashes: set[str] = set()
    generator, execution_count = random.Random(), 0
    with measure_coverage(Path(releasegate.__file__).parent) as coverage:
        for _, read, (seed,) in corpora:
            (SCRATCH / "input").write_bytes(seed)
            read(SCRATCH / "input")  # a seed must be valid: mutations of an invalid one cover little
        seed_location_count, deadline = coverage.location_count, time.process_time() + float(seconds)
        while time.process_time() < deadline:
            name, read, corpus = generator.choice(corpora)
            fuzz_once(partial(execute_input, name, read, crashes), corpus, coverage, generator)
            execution_count += 1
    print(
        f"{execution_count} executions; {sum(len(corpus) for _, _, corpus in corpora)} corpus entries; "
        f"{coverage.location_count} lines and branches, {seed_location_count} from the seeds"
    )
    print(f"{len(crashes)} kinds of crash; their inputs are in {SCRATCH}")
    return int(bool(crashes))


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main(*sys.argv[1:]))
