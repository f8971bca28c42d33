name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  installs:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # cargo cannot fetch from a shallow clone.
          fetch-depth: 0
      - uses: ./.github/actions/rust
      - run: cargo xtask installs

  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: .ci/packages
      - run: >-
          cargo xtask release build --tag "$GITHUB_REF_NAME"
          --registry "ghcr.io/${GITHUB_REPOSITORY,,}" --source "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.architecture }}
          path: target/dist
          if-no-files-found: error
      # Kubernetes and the store are pinned for amd64 only.
      - if: matrix.architecture == 'amd64'
        run: |
          cargo xtask bench footprint
          sudo --preserve-env env "PATH=$PATH" cargo xtask e2e

  publish:
    needs: [checks, installs, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          path: target/dist
          merge-multiple: true
      # Before the login, so that no build script runs beside the token.
      - run: cargo build --locked --bin xtask
      # buildah and helm both fall back on Docker's logins.
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: cargo xtask release assemble --push --tag "$GITHUB_REF_NAME" --registry "ghcr.io/${GITHUB_REPOSITORY,,}"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/files/*
        env:
          GH_TOKEN: ${{ github.token }}
