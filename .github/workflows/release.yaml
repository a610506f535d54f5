# A tag such as v0.1.0 pushes signed images, and drafts a release of signed files. See docs/releases.md.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions: {}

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
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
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
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - name: Build the image, and take the CLI from it
        run: |
          docker build --target build --tag builder .
          docker build --tag orderly \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
          docker run --rm --read-only --network none orderly crds | diff - manifests/chart/crds/orderly.yaml
          docker cp "$(docker create orderly):/usr/local/bin/orderly" orderly
          tar -czf "orderly-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" orderly LICENSE
      - name: Record the Debian packages that the image has files from
        run: |
          mkdir packages
          docker run --rm builder dpkg-query --status ca-certificates libc6 libgcc-s1 >"packages/$ARCH.status"
          if [ "$ARCH" = amd64 ]; then docker run --rm builder cat /etc/os-release >packages/os-release; fi
      - name: Push the image
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker tag orderly "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH" | tee pushed
          # Later jobs go by this digest, since a tag could be moved before they sign.
          sed -n 's/.*: digest: \(sha256:[0-9a-f]*\) .*/\1/p' pushed | grep . >"packages/$ARCH.digest"
      - uses: actions/upload-artifact@v7
        with:
          name: packages-${{ matrix.arch }}
          path: packages
          if-no-files-found: error
      - uses: actions/upload-artifact@v7
        with:
          name: cli-linux-${{ matrix.arch }}
          path: orderly-*.tar.gz
          if-no-files-found: error

  macos:
    needs: verify
    runs-on: macos-15
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build the CLI
        run: |
          cargo build --release --locked --bin orderly
          tar -czf "orderly-${GITHUB_REF_NAME#v}-darwin-arm64.tar.gz" LICENSE -C target/release orderly
      - uses: actions/upload-artifact@v7
        with:
          name: cli-darwin-arm64
          path: orderly-*.tar.gz
          if-no-files-found: error

  # A job of its own, which cannot sign or push: the action runs an installer that its pin does not cover.
  sbom:
    needs: linux
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: packages-*, path: packages, merge-multiple: true}
      - uses: anchore/sbom-action/download-syft@e22c389904149dbc22b58101806040fa8d37a610 # v0.24.0
        with: {syft-version: v1.44.0}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .github/sbom.sh "${GITHUB_REF_NAME#v}" packages sbom
      - uses: actions/upload-artifact@v7
        with:
          name: sbom
          path: sbom
          if-no-files-found: error

  image:
    needs: [linux, macos, sbom]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      image: ${{ steps.join.outputs.image }}
      image-amd64: ${{ steps.join.outputs.amd64 }}
      image-arm64: ${{ steps.join.outputs.arm64 }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: packages-*, merge-multiple: true}
      - name: Join the images under one tag
        id: join
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          amd64=$(cat amd64.digest)
          arm64=$(cat arm64.digest)
          docker buildx imagetools create --tag "$IMAGE:${GITHUB_REF_NAME#v}" --metadata-file joined.json \
            "$IMAGE@$amd64" "$IMAGE@$arm64"
          image=$(jq -er '."containerimage.descriptor".digest' joined.json)
          printf '%s\n' "image=$image" "amd64=$amd64" "arm64=$arm64" >>"$GITHUB_OUTPUT"

  sign-images:
    needs: image
    strategy:
      matrix:
        name: [image, image-amd64, image-arm64]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      attestations: write
      id-token: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {name: sbom}
      - name: Choose the SBOM, and log in
        env:
          NAME: ${{ matrix.name }}
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          cp "orderly-${GITHUB_REF_NAME#v}-$NAME.spdx.json" sbom.json
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Sign the image
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ needs.image.outputs[matrix.name] }}
          push-to-registry: true
          create-storage-record: false
      - name: Attach its SBOM
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ needs.image.outputs[matrix.name] }}
          sbom-path: sbom.json
          push-to-registry: true
          create-storage-record: false

  sign-binaries:
    needs: [linux, macos, sbom]
    strategy:
      matrix:
        platform: [linux-amd64, linux-arm64, darwin-arm64]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      attestations: write
      id-token: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {name: sbom}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: cli-${{ matrix.platform }}
          path: cli
      - name: Choose the SBOM, and unpack the binary
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          cp "orderly-${GITHUB_REF_NAME#v}-$PLATFORM.spdx.json" sbom.json
          tar -xzf "cli/orderly-${GITHUB_REF_NAME#v}-$PLATFORM.tar.gz" -C cli orderly
      - name: Sign the archive and the binary
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with: {subject-path: cli/*}
      - name: Attach their SBOM
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with: {subject-path: cli/*, sbom-path: sbom.json}

  package:
    needs: [sign-images, sign-binaries]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      attestations: write
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: cli-*, path: dist, merge-multiple: true}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {name: sbom, path: sbom}
      - name: Package the chart and install.yaml, naming that image
        run: |
          cp sbom/*.spdx.json dist
          sed -i "s|^  repository: \"\"|  repository: \"$IMAGE\"|; /No image is published/d" manifests/chart/values.yaml
          helm package manifests/chart --destination dist
          sed "/No image is published/d; s|registry.invalid/orderly|$IMAGE|" manifests/install.yaml >dist/install.yaml
          (cd dist && sha256sum -- *) >SHA256SUMS
          mv SHA256SUMS dist
      - name: Sign every file
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with: {subject-path: dist/*}
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          if-no-files-found: error

  release:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {name: dist, path: dist}
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
