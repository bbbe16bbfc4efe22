# Publishes the binaries, the image and the chart of a tag such as v1.2.3.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - run: go test ./...
      - name: Build the binaries
        run: |
          for platform in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64; do
            CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
              go build -trimpath -ldflags=-s -o "$RUNNER_TEMP/dist/runnerd-${platform/\//-}" ./examples/runnerd
          done
          cd "$RUNNER_TEMP/dist" && sha256sum runnerd-* >SHA256SUMS
      - name: Push the image and the chart
        run: |
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx create --use
          docker buildx build --push --platform linux/amd64,linux/arm64 -f examples/runnerd/deploy/Dockerfile \
            -t "$registry/runnerd:$TAG" -t "$registry/runnerd:latest" .
          helm package examples/runnerd/deploy/chart --version "${TAG#v}" --app-version "$TAG" -d "$RUNNER_TEMP/dist"
          helm push "$RUNNER_TEMP"/dist/runnerd-*.tgz "oci://$registry/charts"
      - run: gh release create "$TAG" --verify-tag --generate-notes "$RUNNER_TEMP"/dist/*
