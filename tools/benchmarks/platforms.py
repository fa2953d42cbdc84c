"""Scenarios like a real platform: variables that many items share, charts with large CRDs, and many applications."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from tests.support.ansible import REPOSITORY
from tests.support.charts import LOOKED_UP, SETTINGS, write_chart
from tests.support.logins import login_fields
from tests.support.objects import config_map, crd, deployment, manifest, service
from tools.benchmarks.bench import ratio
from tools.cluster.binaries import conda_tool, helm_folder

RBAC = "rbac.authorization.k8s.io"
PASSWORD = {"password": {"generate": "password"}}


def playbook(bench, name, variables, *arguments):
    path = bench.project.write(f"{bench.namespace()}.yml", variables)
    return bench.playbook(f"operatorless.k8s.{name}", f"-e@{path}", *arguments)


def with_helm(bench):
    bench.project.environment["PATH"] = f"{helm_folder('helm3')}:{bench.project.environment['PATH']}"


def shared(bench):
    """ten items with 80 references to `images`, which has 250 entries, converged"""

    def site(variables):
        place = {"namespace": bench.namespace()}
        maps = [
            config_map(f"map-{at}", {f"key-{n}": f"{{{{ images.app{at * 8 + n} }}}}" for n in range(8)})
            for at in range(10)
        ]
        items = [{**place, "name": each["metadata"]["name"], "manifests": [each]} for each in maps]
        return playbook(bench, "site", {**variables, "workloads_items": items})

    computed = {
        "registry": "registry.example",
        "versions": {f"app{n}": f"1.{n}" for n in range(250)},
        "usual_images": {f"app{n}": f"{{{{ registry }}}}/app{n}:{{{{ versions.app{n} }}}}" for n in range(250)},
        "own_images": {"app0": "{{ registry }}/own:1"},
        "images": "{{ usual_images | combine(own_images) }}",
    }
    literal = {"images": {f"app{n}": f"registry.example/app{n}:1.{n}" for n in range(250)}}
    first, second = bench.compare({"a combine of templates": site(computed), "a literal mapping": site(literal)})
    ratio("combine / literal", first / second, 1.5)


def large_crd(kind, group):
    """Return one of about 300 kB, as an operator's with a pod template in it is."""

    def described(name, **schema):
        return {"description": f"What {name} means, at the length of an ordinary sentence in the API. " * 3, **schema}

    def part(name, count, field):
        return described(name, type="object", properties={f"{name}{n}": field(f"{name}{n}") for n in range(count)})

    definition = crd(kind, group)
    spec = part("part", 30, lambda name: part(name, 30, lambda field: described(field, type="string")))
    definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return definition


def write_operator(folder, number):
    """Write a chart of eight objects. Of every three, one also has two CRDs in `crds/`, and one has two among them."""
    name, group = "{{ .Release.Name }}", f"{folder.name}.example"
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name}],
    }
    objects = [
        *(SETTINGS, LOOKED_UP, deployment(name), service(name), service("metrics"), manifest("ServiceAccount", name)),
        manifest("Role", name, f"{RBAC}/v1", rules=rules),
        manifest("RoleBinding", name, f"{RBAC}/v1", **binding),
    ]
    crds = [large_crd(kind, group) for kind in ("Gadget", "Gizmo")]
    files = {f"crds/{at}.yaml": each for at, each in enumerate(crds)} if number % 3 == 0 else {}
    return str(write_chart(folder, *objects, *(crds if number % 3 == 1 else ()), files=files))


def helmfile(bench):
    """ten charts like published ones, in ten namespaces, beside helmfile"""
    with_helm(bench)

    def releases():
        namespaces = [bench.namespace() for _ in range(10)]
        return [(name, write_operator(bench.folder / name, at)) for at, name in enumerate(namespaces)]

    def ours():
        items = [{"name": "app", "namespace": name, "after": [], "chart": {"ref": chart}} for name, chart in releases()]
        return playbook(bench, "site", {"workloads_items": items})

    def theirs():
        listed = [{"name": "app", "namespace": name, "chart": chart} for name, chart in releases()]
        path = bench.project.write(f"{bench.namespace()}.yaml", {"releases": listed})
        return [conda_tool("helmfile=1.5.2") / "helmfile", "--file", path, "sync"]

    sync = theirs()
    converged = {
        "site, converged": ours(),
        "helmfile sync, converged": sync,
        "helmfile template": [*sync[:-1], "template"],
    }
    site, synced, rendered = bench.compare(converged, 3)
    ratio("site / helmfile sync", site / synced, 0.12)
    ratio("site / helmfile template", site / rendered, 1)
    ratio("its requests", bench.samples[0].requests, 50)
    site, synced = bench.compare({"site, installed": ours, "helmfile sync, installed": theirs}, 3, warm_up=False)
    ratio("site / helmfile sync", site / synced, 0.9)


def logins(bench):
    """rotating 40 and 200 logins in one namespace, in processor time"""

    def rotating(count):
        place, rotation = {"namespace": bench.namespace()}, iter(range(100))

        def site():
            number, items = next(rotation), []
            for name in (f"db-{n}" for n in range(count)):
                fields = login_fields(number, accepted_by=[{"kind": "Deployment", "name": "server"}])
                items.append({**place, "name": name, "fields": fields})
            reads = [{"secretRef": {"name": f"{each['name']}-accepted"}} for each in items]
            server = {**place, "name": "server", "manifests": [deployment("server", envFrom=reads)]}
            return playbook(bench, "site", {"generated_secrets_items": items, "workloads_items": [server]})

        return site

    bench.compare({"40": rotating(40), "200": rotating(200)}, 1)
    few, many = (each.processor_seconds for each in bench.samples)
    ratio(f"200 / 40, {many:.1f} s and {few:.1f} s", many / few, 5)


def playbooks(bench):
    """each playbook that only reads, with 10 and with 100 applications of a password and a chart"""
    with_helm(bench)
    chart = str(
        write_chart(bench.folder / "app", SETTINGS, deployment("{{ .Release.Name }}"), service("{{ .Release.Name }}"))
    )
    password = f"--vault-password-file={bench.project.write('password', 'password')}"

    def install(release):
        bench.project.command(helm_folder("helm3") / "helm", "install", release[1], chart, "--namespace", release[0])

    def platform(count):
        variables, namespace, helms = {}, bench.namespace(), bench.namespace()
        for name in (f"app{n}" for n in range(count)):
            place = {"name": name, "namespace": namespace}
            variables[f"{name}__generated_secrets_items"] = [{**place, "fields": PASSWORD}]
            variables[f"{name}__workloads_items"] = [{**place, "chart": {"ref": chart}}]
        bench.run(playbook(bench, "site", variables))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(install, ((helms, f"app{n}") for n in range(count))))
        return {**variables, "operatorless_import_namespaces": [helms]}

    # The searches for orphans see the whole cluster, so the small platform is measured before the large one is there.
    names, samples = ("validate", "plan", "drift", "status", "credentials", "import"), []
    for count in (10, 100):
        variables = platform(count)
        bench.compare({f"{name}, {count}": playbook(bench, name, variables, password, "--check") for name in names}, 3)
        samples.append(bench.samples)
    for name, few, many in zip(names, *samples, strict=True):
        ratio(f"{name}, 100 / 10", many.seconds / few.seconds, 10)


def copy_without_bytecode(folder):
    """Return the collection's path, as a new execution environment has it."""
    target = folder / "ansible_collections/operatorless/k8s"
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(REPOSITORY / part, target / part, ignore=shutil.ignore_patterns("__pycache__"))
    return folder
