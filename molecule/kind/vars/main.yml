---
kind_name: operatorless
kind_node: "{{ kind_name }}-control-plane"
kind_options: [--name, "{{ kind_name }}", --kubeconfig, "{{ kubeconfig_file }}"]
private_image: "{{ registry }}/private:1"
