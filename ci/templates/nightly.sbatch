#!/usr/bin/env bash
# Set the variables, and submit it each night with this line in crontab or scrontab:
#   17 1 * * * sbatch /full/path/to/nightly.sbatch
# The line must call sbatch. scrontab would ignore the options below, and skip a night on a requeue.
#SBATCH --job-name=libfabric-nightly
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

# cron and scrontab do not pass on your shell's PATH or modules. Give full paths, and load here
# the modules that the build needs.
: "${FABDIFF:=$(command -v fabdiff || echo "$HOME/fabdiff-env/bin/fabdiff")}"
: "${CONFIG:=$HOME/nightly-roce.toml}"
: "${LIBFABRIC:=$HOME/src/libfabric}" # a clone
: "${BASELINE:=v2.6.0}"
: "${BUILD:=$HOME/bin/build-libfabric}" # your own; it installs into $PREFIX
: "${NIGHTS:=$HOME/fabdiff-nights}"     # kept from night to night

rm -f "$NIGHTS/reports/latest" # so that an early failure does not leave last night's as tonight's
git -C "$LIBFABRIC" fetch --tags origin || echo "Cannot fetch here; using the clone as it is."

# Near the time limit, go back into the queue. The night resumes where it stopped.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
"$FABDIFF" nightly --on slurm --config "$CONFIG" --dir "$NIGHTS" --build "$BUILD" \
	--baseline "git:$LIBFABRIC@$BASELINE" --tonight "git:$LIBFABRIC@origin/main" &
code=0
wait $! || code=$?

# Slurm has no state between completed and failed, so a night with open cells only warns in the log.
[ "$code" = 4 ] || exit "$code"
echo "warning: cells are open; tonight's libfabric could still be worse." >&2
