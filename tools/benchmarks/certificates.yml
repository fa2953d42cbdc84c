---
# Twenty certificates with community.crypto and kubernetes.core. Its modules keep the keys in files on the controller.
- name: Keep a CA and its certificates
  hosts: localhost
  gather_facts: false
  vars:
    folder: "{{ lookup('env', 'PWD') }}/{{ home }}"
    names: "{{ range(20) | map('regex_replace', '^', 'app-') }}"
  tasks:
    - name: Make the folder
      ansible.builtin.file: {path: "{{ folder }}", state: directory, mode: "0700"}

    - name: Keep the keys
      community.crypto.openssl_privatekey: {path: "{{ folder }}/{{ item }}.key", type: ECC, curve: secp256r1}
      loop: "{{ ['ca'] + names }}"

    - name: Keep the requests
      community.crypto.openssl_csr:
        path: "{{ folder }}/{{ item }}.csr"
        privatekey_path: "{{ folder }}/{{ item }}.key"
        common_name: "{{ item }}"
        basic_constraints: ["CA:{{ 'TRUE' if item == 'ca' else 'FALSE' }}"]
      loop: "{{ ['ca'] + names }}"

    - name: Keep the CA
      community.crypto.x509_certificate:
        path: "{{ folder }}/ca.crt"
        csr_path: "{{ folder }}/ca.csr"
        privatekey_path: "{{ folder }}/ca.key"
        provider: selfsigned

    - name: Keep the certificates
      community.crypto.x509_certificate:
        path: "{{ folder }}/{{ item }}.crt"
        csr_path: "{{ folder }}/{{ item }}.csr"
        ownca_path: "{{ folder }}/ca.crt"
        ownca_privatekey_path: "{{ folder }}/ca.key"
        provider: ownca
      loop: "{{ names }}"

    - name: Store them all in one task
      kubernetes.core.k8s:
        namespace: "{{ home }}"
        definition: |
          {% for name in ['ca'] + names %}
          ---
          apiVersion: v1
          kind: Secret
          metadata: {name: {{ name }}}
          type: kubernetes.io/tls
          data:
            tls.crt: {{ lookup('file', folder ~ '/' ~ name ~ '.crt') | b64encode }}
            tls.key: {{ lookup('file', folder ~ '/' ~ name ~ '.key') | b64encode }}
          {% endfor %}
      no_log: true
