"""Synthetic support tickets. Each is sampled from one topic's words, so its true label is known."""

import csv
import io
import json
import random
from collections.abc import Iterable
from datetime import UTC, datetime

from examples.clustering.model import Ticket, embed_ticket

TOPICS = {
    "refund": "refund money back return charged cancel reimburse",
    "login": "login password reset locked account signin forgot",
    "delivery": "parcel delivery late courier tracking shipped address",
    "invoice": "invoice vat receipt billing tax copy pdf",
    "crash": "app crash freezes startup error update screen",
    "plan": "plan upgrade seats pricing annual trial subscription",
    "privacy": "delete data privacy export consent personal erase",
    "card": "card declined payment expired bank visa checkout",
}
FILLER_WORDS = "hello please help today again thanks urgent still cannot need why since yesterday team"


def generate_ticket(number: int) -> tuple[str, Ticket]:
    """Returns the topic and the text of ticket `number`, deterministically."""
    rng = random.Random(number)
    topic = rng.choice(list(TOPICS))
    subject, body = (rng.sample(TOPICS[topic].split(), count) for count in (2, 3))
    return topic, {"subject": " ".join(subject), "body": " ".join(body + rng.sample(FILLER_WORDS.split(), 4))}


def build_reference_tables() -> dict[str, str]:
    """Returns the three tables that the EvalConfig pins, by file name."""
    now = datetime.now(UTC).replace(microsecond=0).isoformat()
    return {
        "golden.csv": _format_csv(("id", "label"), ((f"T-{n}", generate_ticket(n)[0]) for n in range(200))),
        "pinned.csv": _format_csv(("id",), ((f"T-{n}",) for n in range(0, 400, 10))),
        "replay.csv": _format_csv(
            ("time", "embedding"),
            ((now, json.dumps(embed_ticket(generate_ticket(n)[1]))) for n in range(9000, 9100)),
        ),
    }


def _format_csv(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    csv.writer(text := io.StringIO()).writerows([header, *rows])
    return text.getvalue()
