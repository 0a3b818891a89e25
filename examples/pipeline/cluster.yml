# For .github/workflows: previews a pull request, applies a merge, and checks for drift each night.
name: cluster

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * *"

permissions:
  contents: read

# Merges and drift checks run one at a time. Without `queue`, a new run would cancel a pending `up`.
# Each pull request has its own group, so that a preview that waits for a reviewer blocks neither.
concurrency:
  group: cluster-${{ github.ref }}
  queue: max

jobs:
  pulumi:
    # A preview runs the pull request's code with the cluster's keys, so give `cluster-preview` required reviewers.
    # Limit `cluster` to the main branch, with no reviewers, so that the drift check runs unattended.
    environment: ${{ github.event_name == 'pull_request' && 'cluster-preview' || 'cluster' }}
    runs-on: [self-hosted]
    env:
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: pulumi/actions@v7
      - run: npm ci && pulumi stack select prod
      - if: github.event_name == 'pull_request'
        run: pulumi preview
      - if: github.event_name == 'push'
        run: pulumi up --yes
      - if: github.event_name == 'schedule'
        run: pulumi preview --expect-no-changes && npx pulumi-kubeadm status
