---
prerun: false
ansible:
  env:
    # Every task names this file too. Nothing here reads or writes the caller's own kubeconfig.
    KUBECONFIG: ${MOLECULE_EPHEMERAL_DIRECTORY}/cluster/kubeconfig
    KUBECACHEDIR: ${MOLECULE_EPHEMERAL_DIRECTORY}/cluster/cache
    PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/cluster:${PATH}
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.dev/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/../shared/inventory
  playbooks:
    converge: ../shared/converge.yml
    side_effect: ../shared/side_effect.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, side_effect, converge, verify, destroy]
