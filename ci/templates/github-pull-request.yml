# Copy to .github/workflows/ in a libfabric repository, and set `env`. It counts the work that a
# pull request adds to each message, so a shared runner with no NIC will do.
name: libfabric work per message

on:
  pull_request:
    paths:
      - "prov/shm/**.[ch]"
      - "prov/tcp/**.[ch]"
      - "prov/rxm/**.[ch]"
      - "prov/rxd/**.[ch]"
      - "prov/udp/**.[ch]"
      - "prov/util/**.[ch]"
      - "src/**.[ch]"
      - "include/**.[ch]"

concurrency:
  group: fabdiff-${{ github.ref }}
  cancel-in-progress: true

# The job builds and runs the pull request's code, so it gets no secret and cannot write.
permissions:
  contents: read

env:
  FABDIFF: ./tools/fabdiff # whatever pip can install it from: a checkout, a wheel or a URL
  # Your own; it installs into $PREFIX, with -g for files and lines. The head's copy builds both sides.
  BUILD: ${{ github.workspace }}/tools/build-libfabric
  BASE: ${{ github.event.pull_request.base.sha }}

jobs:
  count:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0 # for the merge base
          persist-credentials: false
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends valgrind gnuplot-nox
          pipx install "$FABDIFF"
      - name: Compare # an undecided run fails too, since a warning would let the change be merged
        run: |
          base=$(git merge-base "$BASE" HEAD)
          fabdiff compare "git:.@$base" git:.@HEAD --exact --build "$BUILD" --out "$RUNNER_TEMP/run"
      - name: Summarise
        if: ${{ !cancelled() }}
        run: |
          fabdiff report "$RUNNER_TEMP/run" --format markdown >>"$GITHUB_STEP_SUMMARY"
          fabdiff report "$RUNNER_TEMP/run" --format html --out "$RUNNER_TEMP/report.html"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/report.html
