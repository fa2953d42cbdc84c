"""Someone who has a project, a cluster and a variables file."""

from dataclasses import dataclass

from tests.support.ansible import Project
from tests.support.kube import Kube


@dataclass
class User:
    project: Project
    kube: Kube
    variables: dict

    def playbook(self, name, *arguments, variables=None, **options):
        self.project.write("vars.yml", variables or self.variables)
        return self.project.playbook(name, *arguments, **options)
