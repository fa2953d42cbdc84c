---
- name: Prepare what both scenarios need
  ansible.builtin.import_playbook: ../shared/prepare.yml

- name: Put an image into a private registry that the node does not trust
  hosts: operatorless
  gather_facts: false
  vars_files: [vars/main.yml]
  vars:
    # Docker verifies no certificate on loopback, so it can push without the CA.
    pushed_image: "{{ published.stdout_lines[0] }}/private:1"
  tasks:
    - name: Start the registry on kind's network, where nodes find it by name
      ansible.builtin.command:
        argv:
          - docker
          - run
          - --detach
          - --name={{ registry_host }}
          - --network=kind
          - --publish=127.0.0.1::5000
          - --volume={{ registry_folder }}:/certs:ro
          - --env=REGISTRY_HTTP_TLS_CERTIFICATE=/certs/tls.crt
          - --env=REGISTRY_HTTP_TLS_KEY=/certs/tls.key
          - registry:2.8.3
      changed_when: true

    - name: Find its address on loopback
      ansible.builtin.command:
        argv: [docker, port, "{{ registry_host }}", 5000/tcp]
      changed_when: false
      register: published

    - name: Build the image
      ansible.builtin.command:
        argv: [docker, build, "--tag={{ pushed_image }}", "{{ playbook_dir }}/files"]
      changed_when: true

    - name: Push it
      ansible.builtin.command:
        argv: [docker, push, "{{ pushed_image }}"]
      changed_when: true
      retries: 5
      delay: 2

    - name: Remove the local copy
      ansible.builtin.command:
        argv: [docker, image, rm, "{{ pushed_image }}"]
      changed_when: true

    - name: The node refuses the registry's certificate
      ansible.builtin.command:
        argv: [docker, exec, "{{ kind_node }}", crictl, pull, "{{ private_image }}"]
      changed_when: false
      register: refused
      failed_when: "'x509' not in refused.stderr"
