---
# A pull request is validated and planned, with credentials that can read no Secret. A merge runs `site`.
name: Deploy

"on":
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# A run of `site` is never cancelled for a newer one.
concurrency:
  group: deploy-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  KUBECONFIG: ${{ github.workspace }}/../kubeconfig

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - name: Install
        run: ./install.sh
        env:
          COLLECTION: ${{ vars.COLLECTION }}
      - name: Validate
        run: ansible-playbook operatorless.k8s.validate
      - name: Plan
        run: |
          (umask 077 && printenv CONFIG >"$KUBECONFIG")
          ansible-playbook operatorless.k8s.plan -e operatorless_plan_dir=plans
        env:
          CONFIG: ${{ secrets.PLAN_KUBECONFIG }}
      # A plan that has failed says why.
      - name: Comment
        if: always() && hashFiles('plans/*.md') != ''
        run: for plan in plans/*.md; do gh pr comment "$NUMBER" --body-file "$plan"; done
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}

  site:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    # Allow only the branch main in this environment, so that no pull request gets its secret.
    environment: clusters
    steps:
      - uses: actions/checkout@v4
      - name: Install
        run: ./install.sh
        env:
          COLLECTION: ${{ vars.COLLECTION }}
      - name: Site
        run: |
          (umask 077 && printenv CONFIG >"$KUBECONFIG")
          ansible-playbook operatorless.k8s.site
        env:
          CONFIG: ${{ secrets.SITE_KUBECONFIG }}
