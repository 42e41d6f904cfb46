# Copy to .github/workflows/ in a libfabric repository, and set `env`. A shared runner with no NIC
# will do. The job runs on every pull request, so that it can be made a required check.
name: libfabric patch check

on: pull_request

concurrency:
  group: fabdiff-${{ github.ref }}
  cancel-in-progress: true

# The job builds and runs the pull request's code, so it gets no secret and cannot write.
permissions:
  contents: read

env:
  FABDIFF: ./tools/fabdiff # whatever pip can install it from: a checkout, a wheel or a URL
  # Your own; it installs into $PREFIX, with -g. The head's copy builds both sides.
  BUILD: ${{ github.workspace }}/tools/build-libfabric
  BASE: ${{ github.event.pull_request.base.sha }}
  # Changed code that cannot run here fails the job, unless it lies in one of these paths. List only
  # what other jobs check, as in "prov/efa prov/cxi".
  CHECKED_ELSEWHERE: ""

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0 # for the merge base
          persist-credentials: false
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends valgrind dwarves gnuplot-nox
          pipx install "$FABDIFF"
      - name: Check # exit 4 fails too, since a warning would let the change be merged
        run: |
          base=$(git merge-base "$BASE" HEAD)
          fabdiff compare "git:.@$base" git:.@HEAD --exact --build "$BUILD" \
            --checked-elsewhere "$CHECKED_ELSEWHERE" --out "$RUNNER_TEMP/run"
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          # A patch that changes no code of the library passes with no run.
          [ -e "$RUNNER_TEMP/run/run.json" ] || exit 0
          fabdiff report "$RUNNER_TEMP/run" --format github
          fabdiff report "$RUNNER_TEMP/run" --format markdown >>"$GITHUB_STEP_SUMMARY"
          fabdiff report "$RUNNER_TEMP/run" --format html --out "$RUNNER_TEMP/report.html"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/report.html
          if-no-files-found: ignore
