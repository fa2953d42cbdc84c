---
name: Molecule on kind
"on":
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4.2.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5.6.0
        with:
          python-version: "3.13"
      - uses: helm/kind-action@v1.12.0
        with:
          version: v0.30.0
          install_only: true
      - run: make setup
      - name: Run the scenario
        run: PATH="$PWD/.dev/venv/bin:$PATH" molecule test --scenario-name kind
