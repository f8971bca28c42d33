name: Rust
description: Selects the toolchain that Cargo.toml names as rust-version
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt --no-self-update
        rustup default "$version"
        echo CARGO_INCREMENTAL=0 >>"$GITHUB_ENV"
