"""What holds for every module of this collection. Private."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Predicts the run and stores nothing. Works on an empty cluster and with read-only credentials.
    support: full
  diff_mode:
    description: Shows what changes in each object. A Secret's diff shows which keys change, never their values.
    support: full
  idempotent:
    description: A converged run only reads.
    support: full
  action_group:
    description: Use C(group/operatorless.k8s.all) in C(module_defaults) to set defaults for this module.
    support: full
    membership: [operatorless.k8s.all]
notes:
  - With a local connection and the controller's own Python, and without C(become), C(async) or C(environment), the
    module runs inside Ansible's worker process. Set the variable C(operatorless_direct=false) to prevent that.
"""
