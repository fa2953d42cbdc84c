"""A value that we did not make is saved before it is replaced, and `teardown` leaves it."""

import pytest

from tests.support.backups import Backups
from tests.support.certificates import MODULE as CA
from tests.support.certificates import foreign_pair, put_tls, task
from tests.support.features import SAMPLES, prepare_jobs
from tests.support.kube import encoded
from tests.support.objects import config_map, deployment, job, manifest, pod_spec, widget, workload_spec

SETS = "backing_resources"
PASSWORD = {"password": {"generate": "password"}}
ACCOUNT = {"connection": {}, "cluster_role": "view"}
KEEP = {"metadata": {"annotations": {"operatorless.k8s/keep": "true"}}}
# For each module: an item, its Secret, and what another tool keeps under that name.
THEIRS = {
    "kubeconfig_secret": (SAMPLES["kubeconfig_secret"].first, "app-kubeconfig", {"kubeConfig": "their only way in"}),
    "generated_secret": ({"name": "app", "fields": PASSWORD}, "app", {"password": "drawn by Helm"}),
    "agent_token": ({"name": "app"}, "app-auth-token", {"auth-token.yaml": "auth_token: the operator's"}),
    "certificate_authority": ({"name": "app"}, "app", foreign_pair("theirs")),
}


@pytest.mark.parametrize("their_key", ["kubeConfig", "value"])
@pytest.mark.parametrize("layout", ["giantswarm", "flux", "argocd", "cluster_api"])
@pytest.mark.parametrize("login", ["certificate", "token"])
def test_another_tools_kubeconfig_is_saved_and_then_replaced(operate, kube, layout, their_key, login):
    prepare_jobs(kube)
    kube.put_secret("app-kubeconfig", {their_key: "their only way in"})
    way = {"server": "api.example"} if login == "certificate" else {"service_account": {**ACCOUNT, "namespaces": []}}
    result = operate.converges("kubeconfig_secret", name="app", format=layout, **way)
    assert kube.secret("app-kubeconfig-replaced") == {their_key: "their only way in"}
    assert "app-kubeconfig-replaced keeps a copy" in result.warning
    assert "their only way in" not in kube.secret("app-kubeconfig").values()


def test_our_own_kubeconfig_is_not_saved(operate, kube):
    prepare_jobs(kube)
    for server in "one.example", "two.example":
        operate.converges("kubeconfig_secret", name="app", server=server)
    assert kube.secret("app-kubeconfig-replaced") is None


@pytest.mark.parametrize("field", [{"value": "ours"}, {"format": "${other}"}, {"from": {"name": "source"}}], ids=str)
def test_a_field_that_follows_the_task_saves_what_it_finds(operate, kube, field):
    kube.put_secret("source", {"password": "ours"})
    kube.put_secret("app", {"password": "drawn by Helm"})
    operate.converges("generated_secret", name="app", fields={"password": field, "other": {"value": "ours"}})
    assert kube.secret("app-replaced") == {"password": "drawn by Helm"}


def test_a_configured_token_saves_the_operators(operate, kube):
    kube.put_secret("config", {"scylla-manager-agent.yaml": "auth_token: configured"})
    kube.put_secret("app-auth-token", {"auth-token.yaml": "auth_token: theirs"})
    operate.converges("agent_token", name="app", config_secret="config")
    assert kube.secret("app-auth-token-replaced") == {"auth-token.yaml": "auth_token: theirs"}


@pytest.mark.parametrize("module", THEIRS)
@pytest.mark.parametrize("has_run", [False, True])
def test_teardown_leaves_what_was_there_already(operate, kube, module, has_run):
    item, name, data = THEIRS[module]
    kube.put_secret(name, data, type="kubernetes.io/tls" if module == CA else "Opaque")
    if has_run and module != "kubeconfig_secret":
        operate(module, **item, labels={"marks": "it"})
    assert operate.tear_down(module, **item).actions[f"Secret {name}"] == "kept"
    assert kube.secret(name) == data


@pytest.mark.parametrize("module", THEIRS)
def test_teardown_deletes_what_we_made_unless_it_is_to_be_kept(operate, kube, module):
    item, name, _ = THEIRS[module]
    prepare_jobs(kube)
    operate(module, **item)
    assert operate.tear_down(module, **item).actions[f"Secret {name}"] == "deleted"

    operate(module, **item)
    kube.patch("Secret", name, KEEP)
    assert operate.tear_down(module, **item).actions[f"Secret {name}"] == "kept"
    assert operate(module, **item, state="absent").actions[f"Secret {name}"] == "deleted"


def test_a_value_that_someone_has_edited_is_theirs_after_a_restore_too(operate, kube):
    backups, item = Backups(kube), {"name": "app", "namespace": kube.namespace, "fields": PASSWORD}
    backups.items = {"generated_secrets": [item]}
    operate("generated_secret", **item)
    kube.patch("Secret", "app", {"data": encoded({"password": "hotfix"})})
    backups.save()
    for loss in (lambda: kube.patch("Secret", "app", {"data": None}), lambda: kube.delete("Secret", "app")):
        loss()
        backups.restore()
        assert operate.tear_down("generated_secret", **item).actions == {"Secret app": "kept"}


def test_the_playbook_lists_what_it_leaves(project, kube):
    items = {"cluster_access": "kubeconfig_secret", "generated_secrets": "generated_secret"}
    variables = {
        f"{role}_items": [{**THEIRS[module][0], "namespace": kube.namespace}] for role, module in items.items()
    }
    for module in items.values():
        kube.put_secret(*THEIRS[module][1:])
    before = kube.secrets()
    project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})
    summary = project.playbook("teardown", "-eoperatorless_teardown_secrets=true").summary
    assert kube.secrets() == before
    reason = "this collection did not make it, or one of its values"
    assert {f"    kept Secret {kube.namespace}/{name}: {reason}" for name in before} <= set(summary)


def test_teardown_leaves_the_operators_daemon_set_and_account(operate, kube):
    kube.create("DaemonSet", "node-ca", spec=workload_spec("node-ca"))
    kube.create("ServiceAccount", "installer-sa")
    assert operate.tear_down("node_ca_daemonset").actions["DaemonSet node-ca"] == "kept"
    assert operate.tear_down(SETS, installer_role="view").actions["ServiceAccount installer-sa"] == "kept"


def test_labels_do_not_make_a_hand_made_ca_ours(operate, kube):
    theirs = foreign_pair("theirs")
    put_tls(kube, "ca", theirs)
    operate(CA, **task(labels={"team": "shop"}))
    operate.fails(CA, "also holds", **task(labels={"team": "shop"}, state="absent"))
    assert kube.secret("ca") == theirs
    assert operate(CA, **task(state="absent", take_over=True)).actions["Secret ca"] == "deleted"


def test_our_label_does_not_make_a_strangers_key_ours(operate, kube):
    operate(CA, **task())
    kube.patch("Secret", "web", {"data": encoded(foreign_pair("stranger"))})
    operate.fails(CA, "also holds tls.key", **task(state="absent"))


@pytest.mark.parametrize("module", ["certificate_authority", "agent_token"])
def test_adopting_what_an_owner_would_take_along_draws_a_warning(operate, kube, module):
    item, name, data = THEIRS[module]
    metadata = {"ownerReferences": [widget(kube)[1]]}
    kube.put_secret(name, data, type="kubernetes.io/tls" if module == CA else "Opaque", metadata=metadata)
    assert "will be deleted along with Widget owner" in operate(module, **item, take_over=True).warning


def test_a_clone_of_an_account_and_its_token_stays(operate, kube):
    item = {"name": "edge", "service_account": {**ACCOUNT, "namespaces": [kube.namespace]}}
    operate("kubeconfig_secret", **item)
    kinds = ("ServiceAccount", "RoleBinding", "Secret")
    clone = kube.clone(f"{kube.namespace}-clone", *kinds)
    cloned = {kind: clone.versions(kind) for kind in kinds}

    operate.only_reads("kubeconfig_secret", **item)
    item["service_account"].update(rotation=1, cluster_role="edit", name="another")
    operate.converges("kubeconfig_secret", **item)
    assert kube.get("ServiceAccount", "edge") is None
    operate.converges("kubeconfig_secret", **item, state="absent")
    assert kube.secrets() == {}
    assert all(versions.items() <= clone.versions(kind).items() for kind, versions in cloned.items())


def pruned(*manifests, **more):
    return {"name": "app", "prune": True, "manifests": list(manifests), **more}


def test_a_copy_of_a_member_is_not_pruned(operate, kube):
    operate(SETS, **pruned(config_map("settings")))
    kube.put_back("ConfigMap", kube.get("ConfigMap", "settings"), name="settings-old")
    operate.only_reads(SETS, **pruned(config_map("settings")))
    operate(SETS, **pruned(), state="withdrawn")
    assert kube.get("ConfigMap", "settings-old")


@pytest.mark.parametrize("is_applied_again", [False, True])
def test_a_member_that_a_restore_tool_has_made_again_stays_with_a_warning(operate, kube, is_applied_again):
    both = pruned(config_map("kept"), manifest("ServiceAccount", "dropped"))
    operate(SETS, **both)
    saved = kube.get("ServiceAccount", "dropped")
    kube.delete("ServiceAccount", "dropped")
    kube.put_back("ServiceAccount", saved, with_managers=False)
    if is_applied_again:
        operate(SETS, **both)
    assert f"ServiceAccount {kube.namespace}/dropped stays" in operate(SETS, **pruned(config_map("kept"))).warning
    assert kube.get("ServiceAccount", "dropped")


def needing(kind, **reference):
    source = [{"configMapRef": {"name": "settings", **reference}}]
    if kind == "Deployment":
        return deployment("web", envFrom=source)
    template = job("web")
    pod_spec(template)["containers"][0]["envFrom"] = source
    return manifest(
        "CronJob", "web", "batch/v1", spec={"schedule": "0 0 1 1 *", "jobTemplate": {"spec": template["spec"]}}
    )


@pytest.mark.parametrize(("kind", "rolls"), [("Deployment", True), ("Deployment", False), ("CronJob", False)])
def test_what_pods_still_need_is_not_pruned_and_nor_is_anything_else(operate, kube, kind, rolls):
    consumer = needing(kind)
    operate(SETS, **pruned(consumer, config_map("settings"), job("other"), restart_on_change=rolls))
    for check_mode in True, False:
        words = (f"ConfigMap {kube.namespace}/settings", f"{kind} {kube.namespace}/web")
        operate.fails(SETS, *words, **pruned(consumer, restart_on_change=rolls), check_mode=check_mode)
    assert kube.get("ConfigMap", "settings")
    assert kube.get("Job", "other")


def test_one_run_prunes_an_optional_input_and_rolls(operate, kube):
    consumer = needing("Deployment", optional=True)
    operate(SETS, **pruned(consumer, config_map("settings"), restart_on_change=True))
    actions = operate.converges(SETS, **pruned(consumer, restart_on_change=True)).actions
    assert actions["ConfigMap settings"] == "deleted"
    assert actions["Deployment web"] == "updated"


@pytest.mark.exhaustive
def test_what_another_items_pods_need_is_not_pruned(operate, project, kube):
    operate(SETS, **pruned(config_map("settings")))
    here = {"namespace": kube.namespace}
    variables = {
        "installer_items": [{**here, **pruned()}],
        "workloads_items": [{**here, "name": "web", "manifests": [needing("Deployment")]}],
        "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)},
    }
    project.write("vars.yml", variables)
    assert "workloads_items[0]" in project.playbook("site", fails=True).output
    assert kube.get("ConfigMap", "settings")


def test_a_role_that_does_not_exist_draws_a_warning(operate, kube):
    assert "ClusterRole VIEW does not exist" in operate(SETS, installer_role="VIEW").warning
    account = {**ACCOUNT, "cluster_role": "VIEW", "namespaces": [kube.namespace]}
    assert "ClusterRole VIEW does not exist" in operate("kubeconfig_secret", name="a", service_account=account).warning

    own = manifest("ClusterRole", kube.namespace, "rbac.authorization.k8s.io/v1")
    for check_mode in True, False:
        result = operate(SETS, installer_role=kube.namespace, manifests=[own], check_mode=check_mode)
        assert "does not exist" not in result.warning


@pytest.mark.parametrize(("kind", "name"), [("ConfigMap", "ca-bundle"), ("Secret", "web")])
def test_teardown_leaves_a_ca_while_something_of_it_stays(operate, kube, kind, name):
    operate(CA, **task())
    kube.patch(kind, name, KEEP)
    assert operate.tear_down(CA, **task()).actions["Secret ca"] == "kept"
    operate(CA, **task())


def test_a_hand_made_ca_from_a_backup_that_lacks_its_mark_is_not_ours(operate, kube):
    item = task(labels={"team": "a"}, namespace=kube.namespace)
    put_tls(kube, "ca", foreign_pair("theirs"))
    operate(CA, **item)
    backups = Backups(kube)
    backups.items = {"items": {"certificates": [item]}}
    backups.save()
    # As release 1.1.0 saved it.
    del backups.history[f"{kube.namespace}/ca"][0]["annotations"]["operatorless.k8s/adopted"]
    kube.delete("Secret", "ca")
    backups.restore()
    assert operate.tear_down(CA, **item).actions["Secret ca"] == "kept"


def test_a_key_that_someone_put_into_our_certificate_is_saved(operate, kube):
    put_tls(kube, "ca", authority := foreign_pair("theirs"))
    operate(CA, **task())
    theirs = foreign_pair("web", authority, extensions=["subjectAltName=DNS:other"])
    kube.patch("Secret", "web", {"data": encoded(theirs)})
    operate.converges(CA, **task())
    assert kube.secret("web-replaced") == theirs


def test_a_set_saves_the_values_of_a_secret_that_it_finds(operate, kube):
    kube.put_secret("db", {"password": "drawn by Helm", "user": "app", "other": "stays"})
    for password in "first", "second":
        secret = manifest("Secret", "db", stringData={"password": password, "user": "app"})
        operate.converges(SETS, name="app", manifests=[secret])
        assert kube.secret("db-replaced") == {"password": "drawn by Helm"}


@pytest.mark.parametrize("sign", ["its original's hash", "its age"])
def test_a_copy_of_a_member_whose_mark_names_no_place_is_not_pruned(operate, kube, sign):
    item = pruned(config_map("settings"))
    operate(SETS, **item)
    saved = kube.get("ConfigMap", "settings")
    # As release 1.1.0 marked it.
    saved["metadata"]["annotations"][f"own.operatorless.k8s/{item['name']}"] = "true"
    if sign == "its age":
        saved["metadata"]["managedFields"][0]["time"] = "2020-01-01T00:00:00Z"
        item = pruned(config_map("settings", {"key": "another"}))
    kube.put_back("ConfigMap", saved, name="settings-old")
    assert "settings-old stays" in operate(SETS, **item).warning
    assert kube.get("ConfigMap", "settings-old")


def test_a_roots_address_does_not_make_its_key_a_servers(operate, kube):
    extensions = ["basicConstraints=CA:TRUE", "keyUsage=keyCertSign", "subjectAltName=email:pki@example.org"]
    put_tls(kube, "root", foreign_pair("root", extensions=extensions))
    operate.fails("generated_secret", "a CA's key", name="copy", fields={"tls.key": {"from": {"name": "root"}}})


def test_a_value_that_someone_has_edited_into_a_manifests_secret_is_saved_before_the_repair(operate, kube):
    def applying(password):
        return {"manifests": [manifest("Secret", "app", stringData={"password": password})]}

    for password in "first", "second":
        operate.converges("backing_resources", **applying(password))
    assert kube.secret("app-replaced") is None
    kube.patch("Secret", "app", {"data": encoded({"password": "set in an emergency"})})
    operate.converges("backing_resources", **applying("second"))
    assert kube.secret("app-replaced") == {"password": "set in an emergency"}
