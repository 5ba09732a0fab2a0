# Save as .github/workflows/cachesvc.yml. Replace OWNER and COMMIT with those of your copy of cachesvc.
name: cachesvc
on:
  push:
    branches: [main]
  schedule:
    - cron: "17 * * * *"
  pull_request:
permissions:
  contents: read
jobs:
  prewarm:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    # Keep these secrets in an environment that only main may use, or any branch could read them.
    environment: cachesvc
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
      - uses: OWNER/cachesvc/examples/ci/github@COMMIT
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.CACHE_WRITER_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.CACHE_WRITER_SECRET }}
          AWS_REGION: ${{ vars.CACHE_REGION }}
        with:
          remote: ${{ vars.CACHESVC_REMOTE }}
          trusted-keys: ${{ vars.CACHESVC_TRUSTED_KEYS }}
          signing-key: ${{ secrets.CACHESVC_SIGNING_KEY }}
          refs: origin/*
          base: origin/main
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: write # for the size comment
    # A slow run must not write its sizes over those of a later commit.
    concurrency:
      group: cachesvc-${{ github.ref }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
      - uses: OWNER/cachesvc/examples/ci/github@COMMIT
        env:
          # A fork gets no secrets, and then builds without the remote.
          AWS_ACCESS_KEY_ID: ${{ secrets.CACHE_READER_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.CACHE_READER_SECRET }}
          AWS_REGION: ${{ vars.CACHE_REGION }}
        with:
          remote: ${{ vars.CACHESVC_REMOTE }}
          trusted-keys: ${{ vars.CACHESVC_TRUSTED_KEYS }}
          base: origin/${{ github.base_ref }}
