---
# ansible-builder build --tag operatorless:1.0.0
# The collection names its own Python libraries, in meta/execution-environment.yml.
version: 3
images:
  base_image:
    name: rockylinux/rockylinux:9.6
dependencies:
  python_interpreter:
    package_system: python3.11
    python_path: /usr/bin/python3.11
  ansible_core:
    package_pip: ansible-core==2.19.15
  ansible_runner:
    package_pip: ansible-runner==2.4.3
  galaxy: collections/requirements.yml
additional_build_steps:
  prepend_galaxy:
    - RUN $PKGMGR install -y git-core
