# On a tag such as v0.1.0: builds the wheels, tests them, and attaches them to the tag's release.
# It publishes to no package registry.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Build
        run: ./dev wheel 3.9 3.10 3.11 3.12 3.13 3.14
      - name: Allow user namespaces, which Ubuntu restricts
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test
        run: ./dev test wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ runner.arch }}
          path: build/wheelhouse/*.whl
          if-no-files-found: error

  release:
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: wheels-*
          merge-multiple: true
      - name: Attach the wheels to the release
        run: |
          sha256sum -- *.whl >SHA256SUMS
          gh release view "$GITHUB_REF_NAME" >/dev/null ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber -- *.whl SHA256SUMS
