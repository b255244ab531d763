name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A build needs a glibc as new as its own, so this one is made in an older system than any runner's.
          - { name: linux, runner: ubuntu-24.04, container: "ubuntu:22.04" }
          # llama.cpp's kernels for Armv9 need GCC 14.
          - { name: linux-arm, runner: ubuntu-24.04-arm, cc: gcc-14, cxx: g++-14 }
          - { name: linux-vulkan, runner: ubuntu-24.04, gpu: vulkan }
          - { name: macos, runner: macos-15, gpu: metal }
          - { name: windows, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        env:
          GPU: ${{ matrix.gpu }}
          COMPILER: ${{ matrix.cc }}
          CPP_COMPILER: ${{ matrix.cxx }}
          # Without this, the build would start on no macOS older than the runner's.
          MACOSX_DEPLOYMENT_TARGET: "14.0"
        run: |
          [[ -z $COMPILER ]] || export CC=$COMPILER CXX=$CPP_COMPILER
          SUFFIX=${GPU:+-$GPU} scripts/release ${GPU:+--features "$GPU"}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.name }}
          path: target/dist/*.tar.gz*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" claw-*
        env:
          GH_TOKEN: ${{ github.token }}
