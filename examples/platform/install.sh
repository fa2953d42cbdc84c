#!/bin/sh
# Installs Ansible and the collection in a job of the workflow. COLLECTION is such as git+https://HOST/PATH.git,2.0.0.
set -eu
python3 -m venv ../venv
../venv/bin/pip install --quiet ansible-core
../venv/bin/ansible-galaxy collection install "$COLLECTION"
../venv/bin/pip install --quiet -r ~/.ansible/collections/ansible_collections/operatorless/k8s/requirements.txt
realpath ../venv/bin >>"$GITHUB_PATH"
