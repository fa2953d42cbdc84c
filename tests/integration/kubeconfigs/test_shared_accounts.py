"""Two kubeconfig items with one account get each other's rights, so they must grant the same or name it."""

import pytest

MODULE = "kubeconfig_secret"


@pytest.fixture
def item(kube):
    """Items in different namespaces, whose accounts have the same default name in one."""

    def make(suffix, cluster_role, **more):
        account = {"connection": {}, "namespace": kube.namespace, "namespaces": [kube.namespace], **more}
        place = {"namespace": f"{kube.namespace}-{suffix}", "create_namespace": True}
        return {"name": "edge", **place, "service_account": {"cluster_role": cluster_role, **account}}

    return make


def roles(kube):
    return sorted(each["roleRef"]["name"] for each in kube.list("RoleBinding"))


def test_an_item_with_other_rights_is_refused_until_it_names_the_account(operate, kube, item):
    operate(MODULE, **item("a", "view"))
    operate.fails(MODULE, f"{kube.namespace}-a.edge-kubeconfig", "service_account.name", **item("b", "edit"))
    assert (roles(kube), kube.secret("edge-kubeconfig", f"{kube.namespace}-b")) == (["view"], None)

    assert operate.converges(MODULE, **item("b", "edit", name="edge")).warning == ""
    assert operate.only_reads(MODULE, **item("a", "view")).warning == ""


def test_items_with_the_same_rights_share_it_until_one_asks_for_more(operate, kube, item):
    for suffix in "ab":
        assert operate.converges(MODULE, **item(suffix, "view")).warning == ""
    assert not operate.fails(MODULE, "other rights", **item("b", "edit")).changed


def test_site_refuses_them_before_any_write_and_changes_both_at_once(project, kube, item):
    project.set_items(kube, cluster_access=[item("a", "view"), item("b", "edit")])
    assert "before any write" in project.playbook("site", fails=True).output
    for role in "view", "edit":
        project.set_items(kube, cluster_access=[item("a", role), item("b", role)])
        project.playbook("site")
        assert roles(kube) == [role, role]


@pytest.mark.exhaustive
def test_accounts_of_one_name_in_two_clusters_are_not_shared(project, kube, spoke, item):
    elsewhere = {**item("a", "edit"), "kubeconfig": str(spoke.plane.kubeconfig)}
    project.set_items(kube, cluster_access=[item("a", "view"), elsewhere])
    project.playbook("site")
    assert (roles(kube), roles(spoke)) == (["view"], ["edit"])
