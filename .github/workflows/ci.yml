name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
          cache: false
      - name: Prepare the kernel that lab hosts share
        run: |
          sudo modprobe -a overlay br_netfilter nf_conntrack ip_set
          sudo sysctl -w fs.inotify.max_user_instances=1024
      - name: Test with upstream's Pulumi, plugins and images
        run: sudo env "PATH=$PATH" LAB_SOURCE=upstream .ci/run
