"""Auto backup into a Git repository, with a branch that stays as the release left it."""

from tests.support.backups import VAULT_PASSWORD
from tests.support.git import Repository

RELEASED = "released"
# The working tree adds to the branch main, so a restore from there would not show that it reads the release's file.
FROM_THE_RELEASE = f"-eoperatorless_backup_branch={RELEASED}"


def set_up_backup(project):
    """Return a new repository, and the variables that save into it."""
    repository = Repository(project.root / "backups.git")
    project.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(project.write("password", VAULT_PASSWORD))
    return repository, {"operatorless_auto_backup": True, "operatorless_backup_repository": str(repository.path)}
