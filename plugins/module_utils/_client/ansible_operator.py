"""What it takes to work through the proxy that ansible-operator puts between Ansible and the API server.

Its kubeconfig's user name is no login: it is the custom resource that is being reconciled, in base64. The proxy makes
that resource the owner of whatever is POSTed under the name, and answers reads from a cache that lags behind writes.
"""

from __future__ import annotations

import base64
import json

from .kubeconfig import Context

# Every object has a name, so this selects them all. The cache cannot search by inequality, and asks the API server.
PAST_THE_CACHE = "metadata.name!="
# The position that the cache puts on its lists, though they are complete.
NO_NEXT_PAGE = "continue-not-supported"


def is_its_proxy(context: Context) -> bool:
    try:
        resource = json.loads(base64.urlsafe_b64decode(str(context.user.get("username"))))
    except ValueError:
        return False
    return isinstance(resource, dict) and {"apiVersion", "kind", "name", "uid"} <= resource.keys()
