---
- name: Prepare what the roles take as given
  hosts: operatorless
  gather_facts: false
  tasks:
    - name: Install the pinned kubectl and helm
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tools.cluster, install]
        chdir: "{{ checkout }}"
      changed_when: false
      register: programs

    - name: Link them for the later steps
      ansible.builtin.file:
        src: "{{ item }}"
        dest: "{{ cluster_folder }}/{{ item | basename }}"
        state: link
      loop: "{{ programs.stdout_lines }}"

    - name: Make a folder for the registry's certificate
      ansible.builtin.file:
        path: "{{ registry_folder }}"
        state: directory
        mode: "0700"

    - name: Make that certificate, which is its own CA
      ansible.builtin.command:
        cmd: >-
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -keyout tls.key -out tls.crt
          -subj /CN={{ registry_host }} -addext subjectAltName=DNS:{{ registry_host }}
        chdir: "{{ registry_folder }}"
        creates: tls.crt

    - name: Do the part of the certificate issuer that cluster_access waits for
      operatorless.k8s.backing_resources:
        kubeconfig: "{{ kubeconfig_file }}"
        name: issuer
        namespace: demo
        create_namespace: true
        manifests:
          - apiVersion: v1
            kind: Secret
            metadata: {name: workload-app-operator-api}
            data:
              ca: "{{ admin.clusters[0].cluster['certificate-authority-data'] }}"
              crt: "{{ admin.users[0].user['client-certificate-data'] }}"
              key: "{{ admin.users[0].user['client-key-data'] }}"
      vars:
        # No item declares this Secret, so with the project's label it would be an orphan.
        operatorless_project: ""
