---
# AWX's stock image with this collection built in, for a controller that may not download it for each project.
#   ansible-builder build --tag operatorless
# The image's own ansible-core stays. The collection names its Python libraries, in meta/execution-environment.yml.
version: 3
images:
  base_image:
    name: quay.io/ansible/awx-ee:latest
dependencies:
  galaxy: collections/requirements.yml
