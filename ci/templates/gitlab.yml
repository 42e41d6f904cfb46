# Copy to .gitlab-ci.yml, set `variables`, and add a nightly pipeline schedule. The runner needs
# fabdiff on PATH, and must be able to reach the nodes as the config's `on` says.
libfabric-nightly:
  tags: [rdma]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  resource_group: libfabric-nightly
  timeout: 6h
  allow_failure:
    exit_codes: [4] # cells are open, which GitLab then shows as a warning
  variables:
    CONFIG: nightly-roce.toml # in this repository
    LIBFABRIC: /srv/libfabric # a clone, on the runner
    BASELINE: v2.6.0
    BUILD: /srv/bin/build-libfabric # your own; it installs into $PREFIX
    NIGHTS: /srv/fabdiff/nights # kept from night to night
  before_script:
    - rm -f "$NIGHTS/reports/latest" # first, so that no failure below publishes last night's
  script:
    - |
      git -C "$LIBFABRIC" fetch --tags origin
      mkdir -p "$NIGHTS"
      # The job's log may be public, and only the reports are anonymized.
      fabdiff nightly --config "$CONFIG" --dir "$NIGHTS" --build "$BUILD" \
        --baseline "git:$LIBFABRIC@$BASELINE" --tonight "git:$LIBFABRIC@origin/main" \
        >"$NIGHTS/night.log" 2>&1
  # The folder is this job's own, since a failed clone leaves the last job's files in place.
  after_script:
    - cat "$NIGHTS/reports/latest/night.txt" || echo "See night.log, on the runner."
    - cp -rL "$NIGHTS/reports/latest" "reports-$CI_JOB_ID"
    - cp -r "$NIGHTS/charts" "reports-$CI_JOB_ID/"
  artifacts:
    when: always
    paths: [reports-$CI_JOB_ID]
    reports:
      junit: reports-$CI_JOB_ID/junit.xml
