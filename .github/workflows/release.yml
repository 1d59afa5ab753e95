# Publishes a tag such as v0.2.0: Linux binaries on the GitHub release, and the image on ghcr.io.
# It runs no tests, so tag a commit that has passed CI.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    # Naming the shell turns pipefail on.
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag against Cargo.toml and CHANGELOG.md
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "version = \"$version\"" Cargo.toml || ! grep -qxF "## $version" CHANGELOG.md; then
            echo "::error::Cargo.toml must have the version $version, and CHANGELOG.md a section for it"
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
          # An image's name must be in lower case.
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:$version" >>"$GITHUB_OUTPUT"

  build:
    needs: names
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}-${{ matrix.arch }}
      ARCHIVE: onceward-${{ needs.names.outputs.version }}-linux-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image
        run: |
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      # The binary comes out of the image, so it needs only Debian 12's glibc and not the runner's newer one.
      - name: Pack the binary
        run: |
          mkdir "$ARCHIVE"
          container=$(docker create "$IMAGE")
          docker cp "$container:/usr/local/bin/onceward" "$ARCHIVE"
          cp LICENSE CHANGELOG.md "$ARCHIVE"
          tar --create --gzip --owner 0 --group 0 --file "$ARCHIVE.tar.gz" "$ARCHIVE"
      - name: Check that the binary and the image run
        run: |
          "$ARCHIVE/onceward" init api >"$RUNNER_TEMP/onceward.toml"
          docker run --rm --volume "$RUNNER_TEMP/onceward.toml:/onceward.toml:ro" "$IMAGE" \
            check --config /onceward.toml --store data
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ env.ARCHIVE }}
          path: ${{ env.ARCHIVE }}.tar.gz
          if-no-files-found: error
      - name: Push the image for this architecture
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [names, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: onceward-*
          merge-multiple: true
      - name: Put both images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
      - name: Create the release
        run: |
          sha256sum onceward-*.tar.gz >SHA256SUMS
          changelog=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md
          options=(--verify-tag --title "onceward $VERSION")
          options+=(--notes "Read the [upgrade steps]($changelog) first. The image is \`$IMAGE\`.")
          if [[ $VERSION == *-* ]]; then
            options+=(--prerelease)
          fi
          gh release create "$GITHUB_REF_NAME" "${options[@]}" onceward-*.tar.gz SHA256SUMS
