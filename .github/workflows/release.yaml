# A tag such as v0.1.0 pushes an image, and drafts a release with the CLI, the chart and install.yaml.
# Needs the variable IMAGE_REPOSITORY (HOST/PATH) and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  IMAGE: ${{ vars.IMAGE_REPOSITORY }}
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Check the settings and the versions
        run: |
          : "${IMAGE:?set the repository variable IMAGE_REPOSITORY}"
          version=${GITHUB_REF_NAME#v}
          expect() { grep -qxF "$1" "$2" || { echo "::error file=$2::expected the line: $1"; exit 1; }; }
          expect "version = \"$version\"" Cargo.toml
          expect "version: $version" manifests/chart/Chart.yaml
          expect "appVersion: $version" manifests/chart/Chart.yaml
          manifests/generate.sh --check
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked

  # Native runners: a release build under emulation is too slow.
  linux:
    needs: verify
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build the image, and take the CLI from it
        run: |
          docker build --tag orderly \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
          docker run --rm --read-only --network none orderly crds | diff - manifests/chart/crds/orderly.yaml
          docker cp "$(docker create orderly):/usr/local/bin/orderly" orderly
          tar -czf "orderly-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" orderly LICENSE
      - name: Push the image
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker tag orderly "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: cli-linux-${{ matrix.arch }}
          path: orderly-*.tar.gz
          if-no-files-found: error

  macos:
    needs: verify
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build the CLI
        run: |
          cargo build --release --locked --bin orderly
          tar -czf "orderly-${GITHUB_REF_NAME#v}-darwin-arm64.tar.gz" LICENSE -C target/release orderly
      - uses: actions/upload-artifact@v4
        with:
          name: cli-darwin-arm64
          path: orderly-*.tar.gz
          if-no-files-found: error

  release:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {pattern: cli-*, path: dist, merge-multiple: true}
      - name: Join the images under one tag
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          image=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Package the chart and install.yaml, naming that image
        run: |
          sed -i "s|^  repository: \"\"|  repository: \"$IMAGE\"|; /No image is published/d" manifests/chart/values.yaml
          helm package manifests/chart --destination dist
          sed "/No image is published/d; s|registry.invalid/orderly|$IMAGE|" manifests/install.yaml >dist/install.yaml
          (cd dist && sha256sum -- *) >SHA256SUMS
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* SHA256SUMS --draft --verify-tag --generate-notes
