"""A model that passes offline and errs live is stopped in its shadow, and the next climbs to 100%."""

from pathlib import Path
from tempfile import TemporaryDirectory

from dev import builders
from dev.cluster import Cluster
from dev.namespace import Namespace
from dev.story import say, show
from dev.waiting import eventually
from examples.canary import workload
from examples.canary.rig import gateway, gateway_crds, prometheus
from examples.canary.rig.users import Answers, ask_once, failed, users

SEALED = True
NAME = "tickets"


def run(cluster: Cluster, ns: Namespace) -> None:
    with TemporaryDirectory() as folder, prometheus.watching(cluster, Path(folder)):
        tell(cluster, ns, Path(folder))


def tell(cluster: Cluster, ns: Namespace, folder: Path) -> None:
    images = {version: workload.image(cluster, version) for version in ("v1", "v2", "v3")}

    def propose(version: str) -> None:
        evidence = ns.evidence(f"{NAME}-{version}", workload.results(version))
        ns.apply(
            builders.candidate(
                f"{NAME}-{version}", images[version], evidence, evalConfig=NAME, deployment=NAME
            )
        )
        show(ns, "kubectl", "set", "image", f"deployment/{NAME}", f"server={images[version]}")

    say("1. v1 sorts support tickets behind a gateway, and Prometheus scrapes it. This is its policy.")
    gateway_crds.install_crds(cluster.admin)
    ns.apply(workload.deployment(images["v1"], NAME, gated=False), workload.service(NAME))
    eventually(lambda: ns.apply(workload.route(NAME, gateway.NAME)))
    show(ns, "kubectl", "apply", "-f", "-", stdin=(workload.HERE / "evalconfig.yaml").read_text())
    ns.wait_rolled_out(NAME)
    show(ns, "kubectl", "label", f"deployment/{NAME}", f"{builders.GATED}={NAME}")
    eventually(lambda: ns.get("ReleaseLedger", NAME), "v1 is adopted")

    with gateway.nginx(ns, NAME, folder) as port:
        eventually(lambda: ask_once("127.0.0.1", port) == ("v1", 200), "v1 answers")
        with users("127.0.0.1", port) as answers:
            say(
                "2. v2 gets every test ticket right. But it cannot read a € sign, and real tickets have them."
            )
            propose("v2")
            show(ns, "releasegate", "wait", f"{NAME}-v2", exits=1)
            _report(answers, {"v1"})
            alerting = f'releasegate_plan_rolled_back{{namespace="{ns.name}"}} == 1'
            eventually(lambda: prometheus.query(alerting), "Prometheus has seen the rollback")

            say("3. Only its shadow met real tickets, so no user saw it fail. v3 mends the fault.")
            propose("v3")
            show(ns, "releasegate", "wait", f"{NAME}-v3")
            eventually(lambda: not ns.list("Pod", "releasegate.dev/copy"), "the canary is gone")
            _report(answers, {"v1", "v3"})

    say("4. v3 serves, the route is as its author wrote it, and each outcome has a signed receipt.")
    show(ns, "kubectl", "get", "httproute", NAME, "-o", "jsonpath={.spec.rules[0].backendRefs}")
    show(ns, "kubectl", "get", "evaluationreceipts")


def _report(answers: Answers, expected: set[str]) -> None:
    served = {model: count for (model, _), count in sorted(answers.copy().items())}
    print(
        f"  Users' requests so far, by model: {served}; failed: {sum(failed(answers).values())}", flush=True
    )
    if failed(answers) or served.keys() != expected:
        raise AssertionError(f"users got {dict(answers)}")
