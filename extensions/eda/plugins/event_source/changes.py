# Copyright: The operatorless.k8s contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Says when the collection's objects change."""

import asyncio
import hashlib
import json
import logging
import math
import os
import random
import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import aiohttp

if TYPE_CHECKING:
    from plugins.module_utils._client import connection, errors, transport
    from plugins.module_utils._input import failure
else:
    # ansible-rulebook runs this file as a script, and puts no collection on the path.
    _utilities = sys.modules.setdefault("_operatorless_k8s", ModuleType("_operatorless_k8s"))
    _utilities.__path__ = [str(Path(__file__).resolve().parents[4] / "plugins/module_utils")]
    from _operatorless_k8s._client import connection, errors, transport
    from _operatorless_k8s._input import failure

DOCUMENTATION = r"""
short_description: Send one event for each burst of changes to the collection's objects
description:
  - Watches objects that have the label C(app.kubernetes.io/managed-by=operatorless) or a label under
    C(set.operatorless.k8s/), the Secrets that they are copied from, and the ones in O(objects).
    Changes to an object's status are ignored.
  - An event has C(reason) (C(start), C(change) or C(resync)), C(count), and the first 20 C(changes), each with
    C(api_version), C(kind), C(namespace), C(name) and C(action) (C(added), C(modified) or C(removed)).
  - Events hold no data, and only the metadata of Secrets is downloaded.
options:
  namespaces:
    description: Where to watch. The default is every namespace.
    type: list
    elements: str
  kinds:
    description:
      - The kinds to search for labelled objects, each as C(kind) and C(api_version) (C(v1) if left out).
      - The default is Namespace, ServiceAccount, ConfigMap, Secret, DaemonSet and ClusterRoleBinding.
    type: list
    elements: dict
  objects:
    description:
      - More objects, whatever their labels, such as an owner, source Secrets, and Secrets that were taken over.
      - Each has C(kind), C(api_version) (C(v1) if left out), C(name) or a label C(selector), and C(namespace)
        (each of O(namespaces) if left out).
    type: list
    elements: dict
  quiet_period:
    description: Seconds without a change that end a burst.
    type: float
    default: 2
  max_delay:
    description: Seconds after which a burst is reported even though it goes on.
    type: float
    default: 30
  resync:
    description: Seconds without an event after which one is sent anyway.
    type: float
    default: 300
  kubeconfig:
    description:
      - The path of a kubeconfig. Without it the cluster comes from the C(K8S_AUTH_*) variables, else from
        E(KUBECONFIG) or C(~/.kube/config), else from the pod's service account.
    type: str
  context:
    description: The kubeconfig's context. The default is its current one.
    type: str
  options:
    description: Any of the other options as one mapping, for a rulebook that takes them from a variable.
    type: dict
"""

EXAMPLES = r"""
- operatorless.k8s.changes:
    namespaces: [scylla]
    objects:
      - {api_version: scylla.scylladb.com/v1, kind: ScyllaCluster, name: events}
      - {kind: Secret, name: scylla-agent-config}
"""

Json = dict[str, Any]
T = TypeVar("T")

DEFAULTS: Json = {
    "namespaces": [],
    "kinds": [
        *({"kind": kind} for kind in ("Namespace", "ServiceAccount", "ConfigMap", "Secret")),
        {"api_version": "apps/v1", "kind": "DaemonSet"},
        {"api_version": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"},
    ],
    "objects": [],
    "quiet_period": 2,
    "max_delay": 30,
    "resync": 300,
    "kubeconfig": "",
    "context": "",
}
CHANGES_IN_EVENT = 20
CREDENTIAL_SECONDS = 30
LOGIN_SECONDS = 60
REQUEST_SECONDS = 30
WATCH_SECONDS = 120
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 15

logger = logging.getLogger("operatorless.k8s.changes")


class ConfigurationError(Exception):
    """A mistake that no retry can mend, and that so ends the rulebook."""


class UnavailableError(Exception):
    """A fault that may pass: the next run could create the missing CRD or role."""


async def main(queue: "asyncio.Queue[Json]", args: Json) -> None:
    options = read_options(args)
    targets = read_targets(options)
    burst = Burst()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as session:
        api = Api(session, lambda rejected: load_connection(options["kubeconfig"], options["context"], rejected))
        await api.connection()
        try:
            async with asyncio.TaskGroup() as tasks:
                for target in targets:
                    tasks.create_task(start_watches(api, target, burst, tasks))
                while True:
                    await queue.put(await burst.event(options["quiet_period"], options["max_delay"], options["resync"]))
        except ExceptionGroup as group:
            # ansible-rulebook prints only the outermost message.
            raise group.exceptions[0] from None


class Target(NamedTuple):
    """What to watch. With neither a name nor a selector, the objects that have the collection's labels."""

    api_version: str
    kind: str
    namespaces: tuple[str, ...]
    name: str
    selector: str


def read_options(args: Json) -> Json:
    given = dict(args)
    nested = given.pop("options", {})
    require(isinstance(nested, dict), "options must be a mapping")
    options = DEFAULTS | {name: value for name, value in (nested | given).items() if value is not None}
    for name, value in options.items():
        require(name in DEFAULTS, f"{name} is not an option; the options are {', '.join(DEFAULTS)}")
        if isinstance(DEFAULTS[name], int):
            require(type(value) in (int, float) and 0 < value < math.inf, f"{name} must be a number of seconds above 0")
        else:
            is_list = isinstance(DEFAULTS[name], list)
            require(isinstance(value, type(DEFAULTS[name])), f"{name} must be {'a list' if is_list else 'text'}")
    return options


def read_targets(options: Json) -> list[Target]:
    targets = []
    for option, more_keys in ("kinds", ()), ("objects", ("namespace", "name", "selector")):
        keys = ("api_version", "kind", *more_keys)
        for index, entry in enumerate(options[option]):
            where = f"{option}[{index}]"
            require(isinstance(entry, dict) and "kind" in entry, f"{where} must be a mapping with kind")
            for key, value in entry.items():
                require(key in keys, f"{where} has {key}, but may have only {', '.join(keys)}")
                require(isinstance(value, str) and value, f"{where}.{key} must be text, and not empty")
            require(not more_keys or ("name" in entry) != ("selector" in entry), f"{where} needs name or selector")
            version = entry.get("api_version", "v1")
            require(re.fullmatch(r"(\w[\w.-]*/)?v\w+", version), f"{where}.api_version must be like v1 or apps/v1")
            namespaces = [entry["namespace"]] if "namespace" in entry else options["namespaces"]
            for each in namespaces:
                require(isinstance(each, str) and re.fullmatch("[a-z0-9-]+", each), f"{each!r} is not a namespace name")
            targets.append(
                Target(version, entry["kind"], tuple(namespaces), entry.get("name", ""), entry.get("selector", ""))
            )
    require(targets, "kinds and objects are both empty, so there is nothing to watch")
    return targets


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ConfigurationError(problem)


class Connection(NamedTuple):
    cluster: Json
    credentials: "transport.Credentials"


def load_connection(kubeconfig: str, context: str, rejected: Connection | None = None) -> Connection:
    try:
        found = connection.resolve({"kubeconfig": kubeconfig or None, "context": context}, os.environ)
        loaded = transport.load_credentials(found, LOGIN_SECONDS, rejected.credentials if rejected else None)
    except Exception as error:
        raise ConfigurationError(str(failure.as_failure(error))) from None
    return Connection(found.cluster, loaded)


class Api:
    def __init__(self, session: aiohttp.ClientSession, load: Callable[[Connection | None], Connection]) -> None:
        self._session, self._load = session, load
        self._lock = asyncio.Lock()
        self._connection: Connection | None = None
        self._rejected: Connection | None = None
        self._loaded_at = -math.inf
        self._warnings: set[str] = set()

    async def connection(self) -> Connection:
        """Load the credentials again when they are old, since tokens and certificates get renewed."""
        async with self._lock:
            if self._connection is None or time.monotonic() > self._loaded_at + CREDENTIAL_SECONDS:
                try:
                    self._connection = await asyncio.to_thread(self._load, self._rejected)
                except ConfigurationError as error:
                    if self._connection is None:
                        raise
                    logger.warning("Keeping the credentials in use: %s", error)
                else:
                    self._rejected = None
                    self._warn_once(self._connection.credentials.warnings)
                self._loaded_at = time.monotonic()
            return self._connection

    @asynccontextmanager
    async def get(self, path: str, query: Json, shape: str = "") -> AsyncIterator[aiohttp.ClientResponse]:
        to = await self.connection()
        server = to.cluster["server"]
        accept = f"application/json;as={shape};g=meta.k8s.io;v=v1" if shape else "application/json"
        async with self._session.get(
            server + path,
            params={name: value for name, value in query.items() if value},
            headers=[*to.credentials.headers, ("Accept", accept)],
            ssl=to.credentials.tls,
            server_hostname=to.cluster.get("tls-server-name") or None,
            proxy=to.cluster["proxy-url"],
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(query.get("timeoutSeconds", 0) + REQUEST_SECONDS, connect=REQUEST_SECONDS),
        ) as response:
            header = ",".join(response.headers.getall("Warning", ()))
            self._warn_once(errors.server_warnings(server, header, about_secret=path.endswith("/secrets")))
            if response.status == HTTPStatus.UNAUTHORIZED:
                self._rejected = to
            is_refused = response.status == HTTPStatus.BAD_REQUEST and query.get("labelSelector")
            require(not is_refused, f"the API server rejects the selector {query.get('labelSelector')!r}")
            if response.status != HTTPStatus.OK:
                advice = "; allow list and watch" if response.status == HTTPStatus.FORBIDDEN else ""
                raise UnavailableError(f"{server} answered {response.status} {response.reason}{advice}")
            yield response

    def _warn_once(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warnings:
                self._warnings.add(warning)
                logger.warning("%s", warning)


class Burst:
    """What has happened since the last event."""

    def __init__(self) -> None:
        self._changes: dict[tuple[str, ...], str] = {}
        self._stirred = asyncio.Event()
        # The Secrets that others have copies from, whichever watch has come across those.
        self.sources: set[tuple[str, str]] = set()

    def add(self, target: Target, namespace: str, name: str, action: str) -> None:
        self._changes[target.api_version, target.kind, namespace, name] = action
        self._stirred.set()

    def start(self) -> None:
        """Ask for an event, since a watch has its first view and cannot tell what happened before it."""
        self._stirred.set()

    async def event(self, quiet_period: float, max_delay: float, resync: float) -> Json:
        reason = "resync"
        with suppress(TimeoutError):
            async with asyncio.timeout(resync):
                await self._stirred.wait()
            reason, deadline = "start", time.monotonic() + max_delay
            while (left := deadline - time.monotonic()) > 0:
                self._stirred.clear()
                async with asyncio.timeout(min(quiet_period, left)):
                    await self._stirred.wait()
        self._stirred.clear()
        changes, self._changes = sorted(self._changes.items()), {}
        fields = ("api_version", "kind", "namespace", "name", "action")
        listed = [dict(zip(fields, (*key, action), strict=True)) for key, action in changes[:CHANGES_IN_EVENT]]
        return {"reason": "change" if changes else reason, "count": len(changes), "changes": listed}


async def start_watches(api: Api, target: Target, burst: Burst, tasks: asyncio.TaskGroup) -> None:
    prefix = f"/{'apis' if '/' in target.api_version else 'api'}/{target.api_version}"

    async def discover() -> Json:
        async with api.get(prefix, {}) as response:
            served: list[Json] = (await response.json())["resources"]
        for resource in served:
            if resource["kind"] == target.kind and "watch" in resource["verbs"]:
                return resource
        raise UnavailableError("the cluster has no such kind; check kind and api_version")

    resource = await with_backoff(discover, f"{target.kind} of {target.api_version}")
    scopes = {f"/namespaces/{each}" for each in target.namespaces if resource["namespaced"]} or {""}
    for path in (f"{prefix}{scope}/{resource['name']}" for scope in scopes):
        tasks.create_task(with_backoff(Watch(api, target, path, burst).follow, path))


async def with_backoff(attempt: Callable[[], Awaitable[T]], what: str) -> T:
    delay, last_problem = FIRST_BACKOFF_SECONDS, ""
    while True:
        began = time.monotonic()
        try:
            return await attempt()
        except (UnavailableError, aiohttp.ClientError, OSError, ValueError) as error:
            is_cut = isinstance(error, aiohttp.ClientPayloadError)
            problem = "the connection was cut" if is_cut else str(error) or type(error).__name__
            if time.monotonic() > began + LONGEST_BACKOFF_SECONDS:
                delay, last_problem = FIRST_BACKOFF_SECONDS, ""
        if problem != last_problem:
            logger.warning("Cannot watch %s, and will keep trying: %s", what, problem)
        await asyncio.sleep(random.uniform(delay / 2, delay))
        delay, last_problem = min(2 * delay, LONGEST_BACKOFF_SECONDS), problem


class Watch:
    """Keeps a fingerprint of each object, so that a new list shows what changed while the watch was down."""

    def __init__(self, api: Api, target: Target, path: str, burst: Burst) -> None:
        self._api, self._target, self._path, self._burst = api, target, path, burst
        self._query = {
            "labelSelector": target.selector,
            "fieldSelector": target.name and f"metadata.name={target.name}",
        }
        self._is_secret = (target.api_version, target.kind) == ("v1", "Secret")
        self._known: dict[tuple[str, str], str] = {}
        self._has_listed = False

    async def follow(self) -> None:
        version = await self._list()
        while True:
            began = time.monotonic()
            version = await self._watch(version)
            if time.monotonic() < began + LONGEST_BACKOFF_SECONDS:
                raise UnavailableError("the server ended the watch early")

    async def _list(self) -> str:
        listed: dict[tuple[str, str], str] = {}
        shape, token = "PartialObjectMetadataList" if self._is_secret else "", ""
        while True:
            async with self._api.get(self._path, self._query | {"limit": 500, "continue": token}, shape) as response:
                page = await response.json()
            for each in page["items"] or ():
                self._burst.sources |= self._sources_of(each)
                if self._is_watched(each):
                    listed[key_of(each)] = self._fingerprint(each)
            if not (token := page["metadata"].get("continue")):
                break
        if not self._has_listed:
            self._known, self._has_listed = listed, True
            self._burst.start()
        for key in self._known | listed:
            self._compare(key, listed.get(key))
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, version: str) -> str:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_SECONDS}
        shape, rest = "PartialObjectMetadata" if self._is_secret else "", b""
        async with self._api.get(self._path, self._query | query | {"resourceVersion": version}, shape) as response:
            # aiohttp's own line reader refuses lines as long as a large object.
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for notice in map(json.loads, lines):
                    found = notice["object"]
                    if notice["type"] == "ERROR":
                        raise UnavailableError(f"the watch ended with {found.get('code')} {found.get('reason')}")
                    version = found["metadata"]["resourceVersion"]
                    self._burst.sources |= self._sources_of(found)
                    if notice["type"] != "BOOKMARK" and self._is_watched(found):
                        if notice["type"] != "ADDED" and self._is_source(found):
                            self._known.setdefault(key_of(found), "not seen before it had a copy")
                        self._compare(key_of(found), None if notice["type"] == "DELETED" else self._fingerprint(found))
        return version

    def _is_watched(self, found: Json) -> bool:
        """Say whether the object counts. A selector could match neither a label's prefix nor a label that is lost."""
        labels = found["metadata"].get("labels") or {}
        return (
            bool(self._target.name or self._target.selector or self._sources_of(found))
            or self._is_source(found)
            or key_of(found) in self._known
            or labels.get("app.kubernetes.io/managed-by") == "operatorless"
            or any(label.startswith("set.operatorless.k8s/") for label in labels)
        )

    def _sources_of(self, found: Json) -> set[tuple[str, str]]:
        """Return the Secrets that a Secret has copies from."""
        listed = (found["metadata"].get("annotations") or {}).get("operatorless.k8s/copied-from", "")
        return {each.partition("/")[::2] for each in listed.split(",") if each} if self._is_secret else set()

    def _is_source(self, found: Json) -> bool:
        return self._is_secret and key_of(found) in self._burst.sources

    def _fingerprint(self, found: Json) -> str:
        if self._is_secret:
            # Without the data, only the version shows that it changed.
            return str(found["metadata"]["resourceVersion"])
        # Items of a list lack apiVersion and kind. Without a status subresource, status raises the generation.
        content = {key: value for key, value in found.items() if key not in ("apiVersion", "kind", "status")}
        content["metadata"] = found["metadata"] | dict.fromkeys(("resourceVersion", "managedFields", "generation"))
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def _compare(self, key: tuple[str, str], fingerprint: str | None) -> None:
        before = self._known.pop(key, None)
        if fingerprint:
            self._known[key] = fingerprint
        if fingerprint != before:
            self._burst.add(self._target, *key, "added" if not before else "modified" if fingerprint else "removed")


def key_of(found: Json) -> tuple[str, str]:
    return found["metadata"].get("namespace", ""), found["metadata"]["name"]
