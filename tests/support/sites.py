"""Writes a site's variables for the test's cluster and namespace, and runs the playbooks on them."""

from tests.support.objects import config_map, manifest

PASSWORD = {"password": {"generate": "password"}}
REFUSED = manifest("Service", "refused", spec={"ports": [{"port": -1}]})


def item(name, *manifests, **more):
    return {"name": name, "manifests": list(manifests) or [config_map(name)], **more}


def secret(name, fields=None, **more):
    return {"name": name, "fields": fields or PASSWORD, **more}


class Site:
    def __init__(self, project, kube):
        self.project, self.kube = project, kube
        self.settings = {"operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}}

    def declare(self, **lists):
        """Each keyword is a variable's name without `_items`."""
        place = {"namespace": self.kube.namespace}
        items = {f"{name}_items": [{**place, **each} for each in listed] for name, listed in lists.items()}
        self.project.write("vars.yml", {**self.settings, **items})

    def __call__(self, playbook, *arguments, **options):
        return self.project.playbook(playbook, *arguments, **options)

    def refuses(self, playbook, *arguments):
        """Return the output of a run that fails and writes nothing."""
        mark = self.kube.plane.audit_mark()
        output = self(playbook, *arguments, fails=True).words
        assert self.kube.writes_since(mark) == []
        return output

    def names(self, kind):
        return self.kube.versions(kind).keys() - {"kube-root-ca.crt"}
