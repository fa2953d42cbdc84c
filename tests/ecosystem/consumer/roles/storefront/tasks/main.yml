---
- name: Keep the storefront's session key
  ansible.builtin.include_role:
    name: operatorless.k8s.generated_secrets
    public: true
  vars:
    generated_secrets_items:
      - name: storefront
        namespace: "{{ storefront_namespace }}"
        fields:
          session-key: {generate: hex}
