"""What is measured. The first run of each command converges the cluster, and is not counted."""

import copy
import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests.support.charts import LOOKED_UP, SETTINGS, write_chart
from tests.support.git import Repository
from tests.support.kube import Kube
from tests.support.kubelet import running_pods
from tests.support.objects import certificate_data, config_map, deployment, manifest, service, workload_spec
from tests.support.random_site import RandomSite
from tests.upgrade.releases import extract
from tools.benchmarks.bench import ratio
from tools.benchmarks.platforms import copy_without_bytecode, helmfile, logins, playbooks, shared
from tools.cluster.binaries import helm_folder
from tools.cluster.control_plane import ControlPlane
from tools.cluster.fault_proxy import FaultProxy

AS_MODULE = "-eoperatorless_direct=false"
WIDE_KINDS = ("ConfigMap", "Secret", "ServiceAccount")
ROLES = {
    "backing_resources": "installer",
    "node_key_secret": "cosmos_nodes",
    "agent_token": "scylla_agent",
    "kubeconfig_secret": "cluster_access",
    "node_ca_daemonset": "registry_trust",
}


def five_jobs(bench, plane):
    namespace = bench.namespace()
    Kube(plane, namespace).put_secret("demo-app-operator-api", certificate_data(plane.authority, days=90))
    options = {
        "backing_resources": {"installer_role": "cluster-admin"},
        "node_key_secret": {"name": "demo", "replicas": 3},
        "agent_token": {"name": "demo"},
        "kubeconfig_secret": {"name": "demo", "server": "api.demo.example"},
        "node_ca_daemonset": {"registries": {"registry.example": plane.authority.cert_pem}},
    }
    return {module: {"namespace": namespace, **each} for module, each in options.items()}


def as_tasks(jobs):
    return [{f"operatorless.k8s.{module}": options} for module, options in jobs.items()]


def as_items(jobs):
    return {f"{ROLES[module]}_items": [options] for module, options in jobs.items()}


def job_commands(bench):
    jobs, baseline = five_jobs(bench, bench.plane), bench.playbook(Path(__file__).with_name("baseline.yml"))
    bench.run(baseline)
    return {
        "five tasks": bench.tasks(as_tasks(jobs)),
        "site": bench.playbook("operatorless.k8s.site", f"-e@{bench.project.write('vars.yml', as_items(jobs))}"),
        "baseline with kubernetes.core": [*baseline, "--skip-tags=prereq"],
    }


def jobs(bench):
    """the five jobs, converged"""
    tasks, site, baseline, floor = bench.compare(
        {**job_commands(bench), "five debug tasks": bench.tasks([{"debug": None}] * 5)}, rounds=9
    )
    ratio("tasks / baseline", tasks / baseline, 0.40)
    ratio("tasks / debug", tasks / floor, 1.5)
    ratio("site / baseline", site / baseline, 0.60)
    ratio("site / debug", site / floor, 1.8)


def site_with_secrets(bench, count, *, computed=False):
    item = {"namespace": bench.namespace(), "fields": {"password": {"generate": "password"}}}
    items = [{"name": f"app-{number}", **copy.deepcopy(item)} for number in range(count)]
    if computed:
        names = f"['name'] | product(range({count}) | map('regex_replace', '^', 'app-')) | batch(1)"
        items = f"{{{{ {names} | map('items2dict', key_name=0, value_name=1) | map('combine', common) }}}}"
    variables = bench.project.write(f"{item['namespace']}.yml", {"generated_secrets_items": items, "common": item})
    return bench.playbook("operatorless.k8s.site", f"-e@{variables}")


def cold(bench):
    """site with the five jobs, converged, with no bytecode cache for the collection"""
    site = bench.playbook(
        "operatorless.k8s.site", f"-e@{bench.project.write('vars.yml', as_items(five_jobs(bench, bench.plane)))}"
    )
    collections = copy_without_bytecode(bench.folder / "cold")
    without = ["/usr/bin/env", "PYTHONDONTWRITEBYTECODE=1", f"ANSIBLE_COLLECTIONS_PATH={collections}", *site]
    commands = {"site, no cache": without, "site": site, "five debug tasks": bench.tasks([{"debug": None}] * 5)}
    uncached, cached, floor = bench.compare(commands, 9)
    ratio("no cache / debug", uncached / floor, 1.8)
    ratio("cache / debug", cached / floor, 1.6)


def items(bench):
    """site with many generated secrets, converged"""
    one, thousand = bench.compare({f"secrets: {count:,}": site_with_secrets(bench, count) for count in (1, 1000)})
    ratio("1,000 / 1", thousand / one, 2.5)
    for how, computed in ("listed", False), ("computed in Jinja", True):
        commands = {f"{count:,}, {how}": site_with_secrets(bench, count, computed=computed) for count in (1000, 10_000)}
        few, many = bench.compare(commands, 3)
        ratio(f"10,000 / 1,000, {how}", many / few, 10)


def releases(bench):
    """site, converged, against release 1.1.0"""
    released = bench.folder / "released/ansible_collections/operatorless/k8s"
    released.mkdir(parents=True)
    as_released = [shutil.which("env"), f"ANSIBLE_COLLECTIONS_PATH={extract('1.1.0', released).parents[2]}"]
    site = RandomSite(Kube(bench.plane, bench.namespace()), random.Random(0))
    # Release 1.1.0 cannot converge some of the others.
    site.switches = dict.fromkeys(site.switches, False)
    eight_roles = bench.playbook("operatorless.k8s.site", f"-e@{bench.project.write('eight.yml', site.variables())}")
    for name, command in {"eight roles": eight_roles, "1,000 secrets": site_with_secrets(bench, 1000)}.items():
        ours, theirs = bench.compare({name: command, f"{name}, release 1.1.0": [*as_released, *command]}, 9)
        ratio("now / release 1.1.0", ours / theirs, 0.92)


def after(bench):
    """items with `after: []`, each of which waits five seconds for its workload"""

    def site(count):
        place = {"namespace": bench.namespace(), "after": []}
        items = [{**place, "name": f"app-{n}", "manifests": [slow_to_be_available(f"app-{n}")]} for n in range(count)]
        return bench.playbook(
            "operatorless.k8s.site", f"-e@{bench.project.write('vars.yml', {'workloads_items': items})}"
        )

    with running_pods(bench.plane):
        one, ten = bench.compare({"1 item": lambda: site(1), "10 items": lambda: site(10)}, 3)
    ratio("10 / 1", ten / one, 2)


def applications(bench):
    """applications that each wait five seconds for a workload, and one of them chosen by its tag"""

    def site(count, *arguments):
        place, lists = {"namespace": bench.namespace()}, {}
        for name in (f"app{number}" for number in range(count)):
            secret = {**place, "name": name, "fields": {"password": {"generate": "password"}}}
            lists[f"{name}__generated_secrets_items"] = [secret]
            lists[f"{name}__workloads_items"] = [{**place, "name": name, "manifests": [slow_to_be_available(name)]}]
        variables = bench.project.write(f"{place['namespace']}.json", json.dumps(lists))
        return bench.playbook("operatorless.k8s.site", f"-e@{variables}", *arguments)

    with running_pods(bench.plane):
        one, thirty = bench.compare({"1 application": lambda: site(1), "30 applications": lambda: site(30)}, 3)
        ratio("30 / 1", thirty / one, 2)
        alone, chosen = bench.compare({"1, converged": site(1), "1 of 30, converged": site(30, "--tags=app0")}, 9)
        ratio("1 of 30 / 1", chosen / alone, 1.3)


def slow_to_be_available(name):
    return manifest("Deployment", name, "apps/v1", spec={"replicas": 1, "minReadySeconds": 5, **workload_spec(name)})


def charts(bench):
    """ten charts from folders, each with a Deployment, a Service, a ConfigMap and a password"""
    bench.project.environment["PATH"] = f"{helm_folder('helm3')}:{bench.project.environment['PATH']}"
    folders = {}
    for name in (f"app-{number}" for number in range(10)):
        password = LOOKED_UP.replace("db", name)
        folders[name] = str(write_chart(bench.folder / name, SETTINGS, password, deployment(name), service(name)))

    def ours():
        place = {"namespace": bench.namespace(), "after": []}
        items = [{**place, "name": name, "chart": {"ref": folder}} for name, folder in folders.items()]
        variables = bench.project.write(f"{place['namespace']}.yml", {"workloads_items": items})
        return bench.playbook("operatorless.k8s.site", f"-e@{variables}")

    def theirs():
        place = {"release_namespace": bench.namespace(), "wait": True}
        releases = [{**place, "name": name, "chart_ref": folder} for name, folder in folders.items()]
        return bench.tasks([{"kubernetes.core.helm": each} for each in releases])

    site, helm = bench.compare({"site, converged": ours(), "kubernetes.core.helm, converged": theirs()}, 3)
    ratio("converged", site / helm, 0.25)
    site, helm = bench.compare({"site, installed": ours, "kubernetes.core.helm, installed": theirs}, 3, warm_up=False)
    ratio("installed", site / helm, 1)


def derived(bench):
    """site with 500 secrets that have derived fields, and a copy of each, converged"""
    here, there = bench.namespace(), bench.namespace()
    fields = {
        "password": {"generate": "password"},
        "url": {"format": "db://app:${password:url}@database"},
        "key": {"generate": "private_key"},
        "pub": {"public_key_of": "key"},
    }

    def site(name, more):
        listed = [{"name": f"{name}-{n}", "namespace": here, "fields": {**fields, **more(n)}} for n in range(500)]
        sources = [{"from": {"name": each["name"], "namespace": here}} for each in listed]
        listed += [{"name": each["from"]["name"], "namespace": there, "fields": {"url": each}} for each in sources]
        variables = bench.project.write(f"{name}.json", json.dumps({"generated_secrets_items": listed}))
        return bench.playbook("operatorless.k8s.site", f"-e@{variables}")

    line = {"auth": {"htpasswd_of": "password", "user": "admin"}}
    commands = {
        "1 plain secret": site_with_secrets(bench, 1),
        "1,000, derived and copied": site("derived", lambda _: {}),
        "the same, 20 of them with htpasswd_of": site("hashed", lambda number: line if number < 20 else {}),
    }
    one, thousand, _ = bench.compare(commands, 3)
    ratio("1,000 / 1", thousand / one)


def site_with_certificates(bench, count):
    certificates = [{"name": f"app-{number}", "services": [f"app-{number}"]} for number in range(count)]
    item = {"name": "ca", "namespace": bench.namespace(), "certificates": certificates}
    variables = bench.project.write(f"{item['namespace']}.yml", {"certificates_items": [item]})
    return bench.playbook("operatorless.k8s.site", f"-e@{variables}")


def certificates(bench):
    """site with many certificates, and the same with community.crypto and kubernetes.core"""
    issued, generated = bench.compare(
        {
            "1,000 certificates, issued": lambda: site_with_certificates(bench, 1000),
            "1,000 secrets, generated": lambda: site_with_secrets(bench, 1000),
        },
        3,
    )
    ratio("certificates / secrets", issued / generated, 2)
    one, thousand = bench.compare({f"{n:,}, converged": site_with_certificates(bench, n) for n in (1, 1000)})
    ratio("1,000 / 1", thousand / one, 3)

    def peer():
        return bench.playbook(Path(__file__).with_name("certificates.yml"), f"-ehome={bench.namespace()}")

    fresh = {"20, issued": lambda: site_with_certificates(bench, 20), "20, issued with the peers": peer}
    ours, theirs = bench.compare(fresh, 1, warm_up=False)
    ratio("ours / the peers", ours / theirs)
    ours, theirs = bench.compare({name.replace("issued", "converged"): make() for name, make in fresh.items()}, 1)
    ratio("ours / the peers", ours / theirs)


def wide(bench):
    """a pruned set across 500 namespaces, converged"""
    names = [f"wide-{number}" for number in range(500)]
    manifests = [manifest("Namespace", name) for name in names]
    manifests += [manifest(kind, "app", metadata={"namespace": name}) for name in names for kind in WIDE_KINDS]
    src = str(bench.project.write("wide.yml", yaml.safe_dump_all(manifests)))
    options = {"name": "wide", "namespace": bench.namespace(), "prune": True, "src": [src]}
    bench.compare({"2,000 objects": bench.tasks(as_tasks({"backing_resources": options}))}, 3)


def further(bench):
    """the cost of each further task, on one converged ConfigMap"""
    body = config_map("one", metadata={"namespace": bench.namespace()})
    ours, theirs = (
        {"operatorless.k8s.backing_resources": {"manifests": [body]}},
        {"kubernetes.core.k8s": {"definition": body}},
    )
    ways = {"in-process": (ours, 40, ()), "as a module": (ours, 6, [AS_MODULE]), "kubernetes.core.k8s": (theirs, 6, ())}
    seconds = bench.compare(
        {
            f"{way}, {count} tasks": bench.tasks([task] * count, *arguments)
            for way, (task, more, arguments) in ways.items()
            for count in (1, 1 + more)
        }
    )
    direct, module, peer = (
        (seconds[2 * n + 1] - seconds[2 * n]) / more for n, (_, more, _) in enumerate(ways.values())
    )
    print(f"  each further task: {direct * 1000:.0f} ms, {module * 1000:.0f} ms and {peer * 1000:.0f} ms")
    ratio("in-process / kubernetes.core.k8s", direct / peer, 1 / 15)
    ratio("as a module / kubernetes.core.k8s", module / peer, 1)


def appliers(bench, count):
    """Return, for each tool, a function from a namespace to the command that applies `count` ConfigMaps in it."""
    maps = [config_map(f"map-{number}", {"key": f"value {number}"}) for number in range(count)]
    src = str(bench.project.write(f"{count}.yml", yaml.safe_dump_all(maps)))
    server_side = {"apply": True, "server_side_apply": {"field_manager": "ansible", "force_conflicts": True}}

    def task(module, **options):
        return lambda namespace: bench.tasks([{module: {"namespace": namespace, **options}}])

    kubectl = [bench.plane.bin / "kubectl", "apply", "--server-side", "--validate=false", "-f", src, "-n"]
    return {
        "backing_resources": task("operatorless.k8s.backing_resources", src=[src]),
        "kubernetes.core.k8s": task("kubernetes.core.k8s", src=src),
        "kubernetes.core.k8s, server-side": task("kubernetes.core.k8s", src=src, **server_side),
        "kubectl": lambda namespace: [*kubectl, namespace],
    }


def converged(bench):
    """1,000 manifests from one file, converged"""
    ours, *peers, kubectl = bench.compare(
        {name: to(bench.namespace()) for name, to in appliers(bench, 1000).items()}, 3
    )
    ratio("ours / the faster kubernetes.core", ours / min(peers), 0.25)
    ratio("ours / kubectl", ours / kubectl, 0.6)


def created(bench):
    """1,000 manifests from one file, created"""
    commands = {name: lambda to=to: to(bench.namespace()) for name, to in appliers(bench, 1000).items()}
    ours, *peers, kubectl = bench.compare(commands, 3)
    ratio("ours / the faster kubernetes.core", ours / min(peers), 0.42)
    ratio("ours / kubectl", ours / kubectl, 1)


def large(bench):
    """10,000 manifests against 1,000"""
    ours = {count: appliers(bench, count)["backing_resources"] for count in (1000, 10_000)}
    few, many = bench.compare({f"{count:,}, converged": to(bench.namespace()) for count, to in ours.items()}, 3)
    ratio("converged", many / few, 10)
    fresh = {f"{count:,}, created": lambda to=to: to(bench.namespace()) for count, to in ours.items()}
    few, many = bench.compare(fresh, 3, warm_up=False)
    ratio("created", many / few, 10)


def keys(bench):
    """node keys, converged"""
    crowded = Kube(bench.plane, bench.namespace())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: crowded.put_secret(f"other-{number}", {"a": "x" * 1000}), range(5000)))

    def task(replicas, namespace):
        return bench.tasks(
            as_tasks({"node_key_secret": {"name": "juno", "namespace": namespace, "replicas": replicas}})
        )

    commands = {
        "3 keys": task(3, bench.namespace()),
        "1,000 keys": task(1000, bench.namespace()),
        "3 keys among 5,000 Secrets": task(3, crowded.namespace),
    }
    few, many, among = bench.compare(commands, rounds=9)
    ratio("1,000 / 3", many / few, 1.5)
    ratio("crowded / empty", among / few, 1.2)


def delay(bench):
    """50 ms added to each round trip, converged"""
    with FaultProxy(bench.plane, delay=0.05) as proxy:
        bench.project.environment["KUBECONFIG"] = str(bench.project.write("slow", proxy.kubeconfig))
        tasks, site, baseline = bench.compare(job_commands(bench), 3)
        ratio("tasks / baseline", tasks / baseline)
        ratio("site / baseline", site / baseline)
        commands = {f"100 manifests, {name}": to(bench.namespace()) for name, to in appliers(bench, 100).items()}
        ours, *peers, kubectl = bench.compare(commands, 3)
        ratio("ours / the faster kubernetes.core", ours / min(peers))
        ratio("ours / kubectl", ours / kubectl)


def fleet(bench):
    """site on 100 hosts, spread over two control planes, converged"""
    with ControlPlane(bench.folder / "second") as second:
        bench.planes.append(second)
        hosts = {}
        for number in range(100):
            bench.kube = Kube(plane := bench.planes[number % 2])
            connection = {"kubeconfig": str(plane.kubeconfig)}
            hosts[f"cluster-{number}"] = {"operatorless_connection": connection, **as_items(five_jobs(bench, plane))}
        inventory = {"operatorless": {"hosts": hosts, "vars": {"ansible_connection": "local"}}}
        site = bench.playbook("operatorless.k8s.site", "-i", bench.project.write("fleet.yml", inventory), "--forks=10")
        one, hundred = bench.compare({"1 host": [*site, "--limit=cluster-0"], "100 hosts": site}, 3)
        print(f"  each further host: {(hundred - one) / 99 * 1000:.0f} ms")


def git(bench):
    """site with auto backup on 20 hosts, converged"""
    repository = Repository(bench.folder / "backups.git")
    hosts = {f"cluster-{number}": as_items(five_jobs(bench, bench.plane)) for number in range(20)}
    shared = {"ansible_connection": "local", "operatorless_connection": {}, "operatorless_auto_backup": True}
    inventory = bench.project.write("twenty.yml", {"operatorless": {"hosts": hosts, "vars": shared}})
    password = f"--vault-password-file={bench.project.write('password', 'password')}"
    site = bench.playbook("operatorless.k8s.site", "-i", inventory, "--forks=10", password)
    with repository.served() as url:
        on_disk, in_git = bench.compare({"on disk": site, "in Git": [*site, f"-eoperatorless_backup_repository={url}"]})
    ratio("in Git / on disk", in_git / on_disk, 1.25)


SCENARIOS = {
    each.__name__: each
    for each in (
        jobs,
        items,
        releases,
        after,
        applications,
        charts,
        shared,
        helmfile,
        cold,
        logins,
        playbooks,
        derived,
        certificates,
        further,
        converged,
        created,
        large,
        wide,
        keys,
        delay,
        fleet,
        git,
    )
}
