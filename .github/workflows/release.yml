# Builds the command and the Python wheel on each host, and uses them there. A tag also gets a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04, library: so, cc: cc }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm, library: so, cc: cc }
          - { target: aarch64-apple-darwin, runner: macos-15, library: dylib, cc: cc }
          - { target: x86_64-apple-darwin, runner: macos-15-intel, library: dylib, cc: cc }
          # olc finds Visual Studio to link its DLL, and MinGW links the programs that use it.
          - { target: x86_64-pc-windows-msvc, runner: windows-2025, library: dll, cc: gcc, suffix: .exe }
    steps:
      - name: Let Windows check out the licences, which are links
        run: git config --global core.symlinks true
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update

      - name: Build the command
        run: cargo build --release --locked --bin olc
      - name: Use the command
        run: .ci/cross/use target/release/olc${{ matrix.suffix }} ${{ matrix.library }} ${{ matrix.cc }}
      - name: Test the JIT and the thread pool
        run: cargo test --locked -p olc-targets -p olc-runtime
      - name: Pack the command
        run: |
          name=olc-${{ matrix.target }}
          mkdir "$name" dist
          cp target/release/olc${{ matrix.suffix }} README.md LICENSE-APACHE LICENSE-MIT "$name"
          python -c 'import shutil, sys; shutil.make_archive(*sys.argv[1:])' \
            "dist/$name" ${{ runner.os == 'Windows' && 'zip' || 'gztar' }} . "$name"

      # On Linux this runs in a container with an old C library, so that the wheel suits most systems.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --locked --manifest-path python/Cargo.toml --out dist
      - name: Test the wheel
        run: |
          python -m venv "$RUNNER_TEMP/environment"
          python="$RUNNER_TEMP/environment/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}/python"
          "$python" -m pip install --only-binary :all: dist/*.whl onnx pytest
          "$python" -m pytest python/tests/test_{cache,command,libraries,processes,session}.py

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that a tag names the version
        if: github.ref_type == 'tag'
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          args: --manifest-path python/Cargo.toml --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: [build, source]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum olc-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes olc-* SHA256SUMS
