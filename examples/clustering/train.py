"""The nightly training run, which ends by packing its artifact."""

from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from examples.clustering.model import Centroids, Ticket, assign_loop, embed_ticket
from examples.clustering.tickets import TOPICS, generate_ticket
from releasegate.artifact.pack import Packed, pack


def train_model(
    output_directory: Path,
    ticket_count: int,
    seed: int,
    key: str,
    incumbent: Path | None = None,
    loop_count: int = len(TOPICS),
) -> tuple[Packed, Centroids]:
    corpus = {f"T-{number}": generate_ticket(number)[1] for number in range(ticket_count)}
    vectors = normalize(np.array([embed_ticket(ticket) for ticket in corpus.values()], np.float32))
    labels = KMeans(loop_count, n_init=10, random_state=seed).fit_predict(vectors)
    sums = normalize([vectors[labels == loop].sum(axis=0) for loop in range(loop_count)])
    centroids = {str(loop): centroid.tolist() for loop, centroid in enumerate(sums)}
    probes = [
        (name, probe, assign_loop(variant, centroids))
        for name in list(corpus)[:30]
        for probe, variant in _build_probe_variants(corpus[name]).items()
    ]
    packed = pack(
        vectors,
        {"id": list(corpus), "loop": labels},
        output_directory,
        probes=dict(zip(("id", "probe", "loop"), zip(*probes, strict=True), strict=True)),
        align_to=incumbent,
        crosscheck=True,
        embedding_model="hashed-words-128",
        config={"algorithm": "k-means", "loops": loop_count, "seed": seed},
        encrypt=True,
        key=key,
    )
    # The served model must use the loop ids that the gates evaluated.
    return packed, {packed.loop_ids[loop]: centroid for loop, centroid in centroids.items()}


def _build_probe_variants(original: Ticket) -> dict[str, Ticket]:
    return {
        "original": original,
        "duplicate": dict(original),
        "shuffled": dict(reversed(original.items())),
        "reformatted": {field: f"  {text.upper()} " for field, text in original.items()},
    }
