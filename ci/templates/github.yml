# Copy to .github/workflows/ and set `env`. The runner needs fabdiff on PATH, and must be able to
# reach the nodes as the config's `on` says.
name: libfabric nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

concurrency: libfabric-nightly

permissions:
  contents: read

env:
  CONFIG: nightly-roce.toml # in this repository
  LIBFABRIC: /srv/libfabric # a clone, on the runner
  BASELINE: v2.6.0
  BUILD: /srv/bin/build-libfabric # your own; it installs into $PREFIX
  NIGHTS: /srv/fabdiff/nights # kept from night to night

jobs:
  nightly:
    runs-on: self-hosted
    timeout-minutes: 360
    steps:
      - name: Forget last night's reports # first, so that no failure below publishes them
        id: forget
        run: rm -f "$NIGHTS/reports/latest"
      - uses: actions/checkout@v4
      - name: Compare
        run: |
          git -C "$LIBFABRIC" fetch --tags origin
          mkdir -p "$NIGHTS"
          code=0
          # The job's log may be public, and only the reports are anonymized.
          fabdiff nightly --config "$CONFIG" --dir "$NIGHTS" --build "$BUILD" \
            --baseline "git:$LIBFABRIC@$BASELINE" --tonight "git:$LIBFABRIC@origin/main" \
            >"$NIGHTS/night.log" 2>&1 || code=$?
          echo "fabdiff exited $code. Its whole output is in night.log, on the runner."
          [ "$code" = 4 ] || exit "$code"
          echo "::warning title=fabdiff::Cells are open: tonight's libfabric could still be worse."
      - name: Summarise
        if: ${{ !cancelled() && steps.forget.outcome == 'success' }}
        run: |
          { cat "$NIGHTS/reports/latest/night.md" || echo "The night did not start."; } \
            >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.forget.outcome == 'success' }}
        with:
          name: reports
          path: |
            ${{ env.NIGHTS }}/reports/latest/
            ${{ env.NIGHTS }}/charts/
