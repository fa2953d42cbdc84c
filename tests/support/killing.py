"""Cuts a run off at each of its writes in turn, as a kill would."""

from tools.cluster.fault_proxy import Fault


def cut_off_at_each_write(proxy, attempt, is_write=lambda _request: True):
    """Call `attempt` until it needs no write. Its first write lands unheard, and nothing after it. Yield after each."""

    def writes(request):
        return request.is_write and is_write(request)

    def has_written(request):
        return any(map(writes, proxy.requests[: request.index]))

    while True:
        proxy.reset()
        proxy.inject(Fault.RESET_BEFORE, at=has_written, times=None)
        proxy.inject(Fault.RESET_AFTER, at=writes)
        attempt(kubeconfig=proxy.kubeconfig, retry_timeout=0)
        if not proxy.fired:
            return
        yield
