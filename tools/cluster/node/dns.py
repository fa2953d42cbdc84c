"""Answers for a Service with the addresses of its ready pods, since the node has no kube-proxy. It names those too."""

import json
from collections.abc import Iterator
from urllib.request import urlopen

from dnslib import PTR, QTYPE, RCODE, RR, A, DNSRecord
from dnslib.server import DNSLogger, DNSServer

from tools.cluster.control_plane import MASTERS, ControlPlane
from tools.cluster.node.handle import ADDRESS

DOMAIN = "cluster.local"


def start_dns(control_plane: ControlPlane) -> None:
    DNSServer(_Services(control_plane), address=ADDRESS, logger=DNSLogger(logf=lambda _line: None)).start_thread()


class _Services:
    def __init__(self, control_plane: ControlPlane) -> None:
        self._url = control_plane.url
        self._tls = control_plane.tls_context_for("dns", MASTERS)

    def resolve(self, request: DNSRecord, _handler: object) -> DNSRecord:
        reply, name = request.reply(), str(request.q.qname)
        if request.q.qtype == QTYPE.PTR:
            address = ".".join(reversed(name.split(".")[:4]))
            answers = [PTR(host) for host, ip, is_pod in self._records() if is_pod and ip == address]
        else:
            answers = [A(ip) for host, ip, _ in self._records() if host == name]
        if not answers:
            reply.header.rcode = RCODE.NXDOMAIN
        elif request.q.qtype in (QTYPE.A, QTYPE.PTR):
            reply.add_answer(*(RR(request.q.qname, request.q.qtype, rdata=each) for each in answers))
        return reply

    def _records(self) -> Iterator[tuple[str, str, bool]]:
        """Yield each name with an address, and whether it is one pod's."""
        with urlopen(f"{self._url}/api/v1/endpoints", context=self._tls, timeout=5) as answer:
            services = json.load(answer)["items"]
        for service in services:
            name = "{name}.{namespace}.svc.{0}.".format(DOMAIN, **service["metadata"])
            for address in (each for subset in service.get("subsets", ()) for each in subset.get("addresses", ())):
                yield name, address["ip"], False
                if "hostname" in address:
                    yield f"{address['hostname']}.{name}", address["ip"], True
