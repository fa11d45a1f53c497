"""The features of the test cluster that the other tests rely on."""

from urllib.request import urlopen

import pytest

from dev import builders
from dev.api import ApiError
from dev.polling import wait_until


def test_a_service_responds_by_ip_and_dns_name_and_deleted_pods_are_recorded(ns, models):
    ns.apply(builders.build_deployment(models.v1, config=None), builders.build_service())
    address = ns.get("Service", "bot")["spec"]["clusterIP"]
    assert wait_until(lambda: urlopen(f"http://{address}", timeout=1).read()) == b"v1"
    (pod,) = ns.list("Pod")
    by_name = ns.kubectl("exec", pod["metadata"]["name"], "--", "wget", "-qO-", f"http://bot.{ns.name}.svc")
    assert by_name.stdout == "v1"

    ns.apply(builders.build_deployment(models.v2, config=None))
    wait_until(lambda: len(ns.list("Pod")) == 1 and ns.request_service("bot") == "v2")
    assert ns.get_recorded_images() == {models.v1, models.v2}


def test_an_impersonated_user_has_only_the_bound_roles(ns):
    viewer = ns.impersonate_user("viewer", "view")
    assert viewer.list("Pod") == []
    with pytest.raises(ApiError, match="403"):
        viewer.apply(builders.build_service())
    assert viewer.kubectl("auth", "can-i", "create", "services", check=False).stdout == "no\n"
