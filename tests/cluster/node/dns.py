"""Answers for a Service with the addresses of its ready pods, since the node has no kube-proxy."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen

from dnslib import QTYPE, RCODE, RR, A, DNSRecord
from dnslib.server import DNSLogger, DNSServer

from tests.cluster.control_plane import MASTERS, ControlPlane
from tests.cluster.node.handle import ADDRESS

DOMAIN = "cluster.local"


def start_dns(control_plane: ControlPlane) -> None:
    DNSServer(_Services(control_plane), address=ADDRESS, logger=DNSLogger(logf=lambda _line: None)).start_thread()


class _Services:
    def __init__(self, control_plane: ControlPlane) -> None:
        self._url = control_plane.url
        self._tls = control_plane.tls_context_for("dns", MASTERS)

    def resolve(self, request: DNSRecord, _handler: object) -> DNSRecord:
        reply = request.reply()
        addresses = self._addresses(str(request.q.qname).removesuffix(f".svc.{DOMAIN}.").split("."))
        if not addresses:
            reply.header.rcode = RCODE.NXDOMAIN
        elif request.q.qtype == QTYPE.A:
            reply.add_answer(*(RR(request.q.qname, rdata=A(address)) for address in addresses))
        return reply

    def _addresses(self, labels: list[str]) -> list[str]:
        match labels:
            case [service, namespace]:
                url = f"{self._url}/api/v1/namespaces/{namespace}/endpoints/{service}"
            case _:
                return []
        try:
            with urlopen(url, context=self._tls, timeout=5) as answer:
                subsets = json.load(answer).get("subsets", ())
        except HTTPError:
            return []
        return [address["ip"] for subset in subsets for address in subset.get("addresses", ())]
