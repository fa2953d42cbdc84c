"""`server_proxy` of a kubeconfig."""

import json

import pytest
import yaml

from tests.support.objects import certificate_data
from tools.cluster.http_proxy import ConnectProxy
from tools.cluster.kubectl import Kubectl

MODULE = "kubeconfig_secret"


def test_kubectl_goes_through_it_with_the_token_that_it_had(operate, kube, tmp_path):
    def stored():
        return kube.secret("edge-kubeconfig")["value"]

    item = {"name": "edge", "format": "flux", "service_account": {"connection": {}, "namespaces": []}}
    operate(MODULE, **item)
    before = stored()

    with ConnectProxy(("127.0.0.1", kube.plane.port)) as proxy:
        operate.converges(MODULE, **item, server_proxy=proxy.url)
        (tmp_path / "config").write_text(stored())
        assert "edge" in Kubectl(kube.plane.bin, tmp_path / "config")("auth", "whoami")
        assert proxy.tunnels

    operate.converges(MODULE, **item)
    assert stored() == before


@pytest.mark.parametrize("form", ["giantswarm", "cluster_api", "argocd"])
def test_each_format_has_it(operate, kube, form):
    url = "socks5://me:pa%40ss@proxy.example:1080"
    kube.put_secret("client", certificate_data(kube.plane.authority))
    item = {"name": "edge", "format": form, "server": "api.example", "cert_secret": {"name": "client"}}

    result = operate.converges(MODULE, **item, server_proxy=url)

    data = kube.secret("edge-kubeconfig")
    if form == "argocd":
        assert json.loads(data["config"])["proxyUrl"] == url
    else:
        assert yaml.safe_load(*data.values())["clusters"][0]["cluster"]["proxy-url"] == url
    assert "pa%40ss" not in str(result)
    operate.fails(MODULE, "server_proxy must have the form", **item, server_proxy="proxy.example:3128")
