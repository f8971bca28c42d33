name: Rust
description: Selects the toolchain that Cargo.toml names as rust-version, and the pinned programs
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt --no-self-update
        rustup default "$version"
        echo CARGO_INCREMENTAL=0 >>"$GITHUB_ENV"
    # A program on PATH would be used in place of the pinned one.
    - shell: bash
      run: |
        { type -ap helm kubectl || true; } | xargs --no-run-if-empty sudo rm --force
