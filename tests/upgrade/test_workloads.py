"""The working tree takes over the charts and the appended entries that releases have stored since 1.2.0.

The tests share one upgraded cluster. Each changes only its own namespaces, so they pass in any order.
"""

import os
from dataclasses import dataclass

import pytest

from tests.support.ansible import Project
from tests.support.charts import DRAWN, LOOKED_UP, SETTINGS, Charts, hook_job, write_chart
from tests.support.kube import Kube
from tests.support.kubelet import running_pods
from tests.support.logins import running
from tests.support.objects import config_map, crd, deployment, manifest, pod_spec
from tests.upgrade.git_backup import FROM_THE_RELEASE, RELEASED, set_up_backup
from tests.upgrade.releases import since
from tests.upgrade.state import of_kinds, state_of, states_of, values_in
from tests.upgrade.user import User
from tools.cluster.binaries import helm_folder
from tools.cluster.control_plane import ControlPlane

pytestmark = since("1.2.0")

# Namespaces, each with the chart. The release has only installed these,
INSTALLED = ("installed", "guarded", "returned")
# has upgraded these,
UPGRADED = ("upgraded", "removed")
# and has failed to upgrade these, each at the hook that it names.
FAILED = {"failed-before": "migrate", "failed-after": "announce"}
STEADY = (*INSTALLED, *UPGRADED, "patched")

CERTIFICATE = """
{{- $ca := genCA "shop" 365 }}
apiVersion: v1
kind: Secret
metadata: {name: authority}
stringData: {key: {{ $ca.Key | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: trust}
data: {ca.crt: {{ $ca.Cert | quote }}}
"""
# So an upgrade draws a value too.
ADDED = """
{{- if .Values.greeting }}
apiVersion: v1
kind: Secret
metadata: {name: added}
stringData: {token: {{ randAlphaNum 24 | quote }}}
{{- end }}
"""
SETTINGS_KEY = "ConfigMap", "app"
RBAC = "rbac.authorization.k8s.io"


def write_shop(project):
    web = running("web", "signing")
    web["spec"]["template"]["metadata"]["annotations"] = {"drawn": "x{{ randAlphaNum 12 }}"}
    instance = config_map("instance", {"id": "{{ uuidv4 }}"})
    hooks = [
        hook_job("seed", "post-install"),
        hook_job("migrate", "pre-upgrade"),
        hook_job("announce", "post-upgrade", policy="before-hook-creation,hook-succeeded"),
    ]
    templates = SETTINGS, LOOKED_UP, DRAWN, CERTIFICATE, ADDED, instance, web, *hooks
    write_chart(project.folder / "shop", *templates, files={"crds/gadgets.yaml": crd("Gadget", "shop.example")})


def item(namespace, **options):
    return {"name": "app", "namespace": namespace, "after": [], "wait_timeout": 60, **options}


def shop(namespace, **values):
    on_random = {} if namespace == "guarded" else {"on_random": "keep"}
    return item(namespace, create_namespace=True, chart={"ref": "shop", "values": values, **on_random})


def failing_shops():
    return [shop(namespace, greeting="second", **{hook: "fails"}) for namespace, hook in FAILED.items()]


def with_lists(*names):
    """Return objects whose lists Kubernetes does not merge. The server adds `apiGroup` to each subject."""
    workload = manifest("Deployment", "theirs", "apps/v1", spec={"template": {"spec": {}}})
    pod_spec(workload)["tolerations"] = [{"key": name, "operator": "Exists"} for name in names]
    return [
        manifest("ServiceAccount", "theirs", imagePullSecrets=[{"name": name} for name in names]),
        manifest("RoleBinding", "theirs", f"{RBAC}/v1", subjects=[{"kind": "User", "name": name} for name in names]),
        workload,
    ]


def add_their_objects(kube):
    account, binding, fragment = with_lists("theirs", "shared")
    workload = deployment("theirs")
    pod_spec(workload).update(pod_spec(fragment))
    kube.create("Namespace", kube.namespace)
    for each in account, {**binding, "roleRef": {"kind": "ClusterRole", "name": "view"}}, workload:
        kube.add(each)


def appending(*names):
    return item("patched", patch=True, append=True, manifests=with_lists(*names))


def entries(kube):
    """Return the names in each of the three lists."""
    return [
        [each["name"] for each in kube.get("ServiceAccount", "theirs")["imagePullSecrets"]],
        [each["name"] for each in kube.get("RoleBinding", "theirs")["subjects"]],
        [each["key"] for each in pod_spec(kube.get("Deployment", "theirs"))["tolerations"]],
    ]


def steady_items():
    upgraded = [shop(namespace, greeting="second") for namespace in UPGRADED]
    return [*map(shop, INSTALLED), *upgraded, appending("shared", "ours", "dropped")]


@dataclass
class Site:
    user: User
    started: list

    def kube(self, namespace):
        return Kube(self.user.kube.plane, namespace)

    def states(self, namespaces):
        return states_of(self.user.kube.plane, namespaces)

    def playbook(self, name, items, *arguments, **options):
        """Return the Job or the Deployment of each pod that has started meanwhile."""
        earlier = len(self.started)
        self.user.playbook(name, *arguments, variables={**self.user.variables, "workloads_items": items}, **options)
        return [each.partition("-")[0] for each in self.started[earlier:]]


@dataclass(frozen=True)
class Upgrade:
    before: dict
    after: dict
    started: list
    entries: list


@pytest.fixture(scope="module")
def site_of_release(release, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as plane, running_pods(plane) as started:
        add_their_objects(Kube(plane, "patched"))
        project = release.install(Project(tmp_path_factory.mktemp("user"), linked=False))
        path = os.pathsep.join([str(helm_folder()), project.environment["PATH"]])
        project.environment.update(KUBECONFIG=str(plane.kubeconfig), PATH=path)
        write_shop(project)
        repository, variables = set_up_backup(project)
        site = Site(User(project, Kube(plane), variables), started)

        # One alone first: in 1.2.0, an item can fail if another creates their shared CRD at the same time.
        site.playbook("site", [shop(INSTALLED[0])])
        site.playbook("site", [shop(namespace) for namespace in (*INSTALLED, *UPGRADED, *FAILED, "waiting")])
        site.playbook("site", [*steady_items(), *failing_shops()], fails=True)
        greetings = {name: state[SETTINGS_KEY]["greeting"] for name, state in site.states([*UPGRADED, *FAILED]).items()}
        assert greetings == {**dict.fromkeys([*UPGRADED, "failed-after"], "second"), "failed-before": "hello"}
        repository("branch", RELEASED, "main")
        yield site


@pytest.fixture(scope="module")
def upgrade(site_of_release, working_tree):
    """The first run of the working tree. It leaves out the charts that have failed, whose hooks would run again."""
    site = site_of_release
    before = site.states([*STEADY, *FAILED])
    working_tree.install(site.user.project)
    started = site.playbook("site", steady_items())
    return Upgrade(before, site.states(STEADY), started, entries(site.kube("patched")))


@pytest.fixture
def site(site_of_release, upgrade):
    return site_of_release


def apart_from_settings(state):
    """Return what an upgrade of the chart has no reason to change."""
    kept = of_kinds(state, "Secret", "ConfigMap", "Deployment")
    del kept[SETTINGS_KEY]
    # The chart draws an annotation of its pods, in order to restart them.
    if deployment := kept.pop(("Deployment", "web"), None):
        kept["Deployment", "web"] = deployment[0], deployment[1]["spec"]
    return kept


@pytest.mark.parametrize("namespace", STEADY)
def test_site_changes_no_value_no_pod_template_and_no_job(upgrade, namespace):
    assert of_kinds(upgrade.before[namespace], "Deployment")
    assert upgrade.after[namespace] == upgrade.before[namespace]


def test_site_starts_no_pod(upgrade):
    """This also sees a hook that its policy has deleted since."""
    assert upgrade.started == []


def test_each_chart_has_become_a_release_that_helm_can_return_to(site, tmp_path):
    kube, values = site.kube("returned"), values_in(site.kube("returned"))
    charts = Charts(kube, tmp_path, "helm3")
    assert charts.history() == {1: "deployed"}
    site.playbook("site", [shop("returned", greeting="second")])
    charts.helm("rollback", "app", 1)
    assert values_in(kube).items() >= values.items()


def test_without_helm_the_stored_render_is_no_drift_and_a_first_upgrade_has_a_way_back(site, tmp_path):
    kube, path = site.kube("waiting"), site.user.project.environment["PATH"]
    values = values_in(kube)
    site.playbook("drift", [shop("waiting")])
    kube.delete(*SETTINGS_KEY)
    site.playbook("site", [shop("waiting")], env={"PATH": path.partition(os.pathsep)[2]})
    assert (values_in(kube), kube.get("Secret", "sh.helm.release.v1.app.v1")) == (values, None)

    failing = shop("waiting", greeting="second", announce="fails")
    failing["chart"]["on_failure"] = "rollback"
    site.playbook("site", [failing], fails=True)
    assert values_in(kube).items() >= values.items()
    assert Charts(kube, tmp_path, "helm4").history() == {1: "superseded", 2: "failed", 3: "deployed"}


def test_the_next_upgrade_of_a_chart_runs_its_hooks_once_and_keeps_what_is_random(site, upgrade):
    namespaces = "installed", "upgraded"
    started = site.playbook("site", [shop(namespace, greeting="third") for namespace in namespaces])
    assert sorted(started) == ["announce", "announce", "migrate", "migrate", "web", "web"]
    for namespace, state in site.states(namespaces).items():
        assert state[SETTINGS_KEY] == {"greeting": "third", "upgrade": "true"}
        assert apart_from_settings(state).items() >= apart_from_settings(upgrade.before[namespace]).items()


def test_an_upgrade_that_would_replace_a_password_is_refused(site, upgrade):
    assert site.playbook("site", [shop("guarded", greeting="second")], fails=True) == []
    assert state_of(site.kube("guarded")) == upgrade.before["guarded"]


def test_a_failed_upgrade_is_tried_again_and_ends_with_the_same_values(site, upgrade):
    started = site.playbook("site", failing_shops(), fails=True)
    assert set(started) == set(FAILED.values())
    for namespace, state in site.states(FAILED).items():
        kinds = "Secret", "ConfigMap", "Deployment"
        assert of_kinds(state, *kinds) == of_kinds(upgrade.before[namespace], *kinds)

    started = site.playbook("site", [shop(namespace, greeting="second") for namespace in FAILED])
    assert (set(started), started.count("announce")) == ({"migrate", "announce", "web"}, len(FAILED))
    for namespace, state in site.states(FAILED).items():
        assert state[SETTINGS_KEY] == {"greeting": "second", "upgrade": "true"}
        assert apart_from_settings(state).items() >= apart_from_settings(upgrade.before[namespace]).items()


def test_teardown_removes_a_charts_objects_and_keeps_its_secrets(site, upgrade):
    site.playbook("teardown", [shop("removed", greeting="second")])
    left = of_kinds(state_of(site.kube("removed")), "Secret", "ConfigMap", "Deployment")
    assert left == of_kinds(upgrade.before["removed"], "Secret")


def test_the_backup_in_git_gives_a_rebuilt_cluster_all_that_the_charts_drew(site, upgrade, tmp_path):
    items = [shop("installed"), shop("upgraded", greeting="second"), shop("failed-after", greeting="second")]
    with ControlPlane(tmp_path) as plane, running_pods(plane):
        there = {"KUBECONFIG": str(plane.kubeconfig)}
        site.playbook("restore", items, FROM_THE_RELEASE, env=there)
        site.playbook("site", items, "-eoperatorless_auto_backup=false", env=there)
        for namespace in (each["namespace"] for each in items):
            rebuilt, saved = Kube(plane, namespace), upgrade.before[namespace]
            assert apart_from_settings(values_in(rebuilt)) == apart_from_settings(
                of_kinds(saved, "Secret", "ConfigMap")
            )
            templates = [state["Deployment", "web"][1] for state in (saved, state_of(rebuilt))]
            assert len({each["metadata"]["annotations"]["drawn"] for each in templates}) == 1


def test_only_the_entries_that_the_release_appended_are_withdrawn(site, upgrade):
    assert upgrade.entries == [["theirs", "shared", "ours", "dropped"]] * 3
    site.playbook("site", [appending("shared", "ours", "new")])
    assert entries(site.kube("patched")) == [["theirs", "shared", "ours", "new"]] * 3
    site.playbook("teardown", [appending("shared", "ours", "new")])
    assert entries(site.kube("patched")) == [["theirs", "shared"]] * 3
