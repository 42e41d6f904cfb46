#!/usr/bin/env bash
# Set the variables, and submit it each night from cron or scrontab. It needs fabdiff on PATH.
#SBATCH --job-name=libfabric-nightly
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

: "${CONFIG:=$HOME/nightly-roce.toml}"
: "${LIBFABRIC:=$HOME/src/libfabric}" # a clone
: "${BASELINE:=v2.6.0}"
: "${BUILD:=$HOME/bin/build-libfabric}" # your own; it installs into $PREFIX
: "${NIGHTS:=$HOME/fabdiff-nights}"     # kept from night to night

git -C "$LIBFABRIC" fetch --tags origin || echo "Cannot fetch here; using the clone as it is."

# Near the time limit, go back into the queue. The night resumes where it stopped.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
fabdiff nightly --on slurm --config "$CONFIG" --dir "$NIGHTS" --build "$BUILD" \
	--baseline "git:$LIBFABRIC@$BASELINE" --tonight "git:$LIBFABRIC@origin/main" &
wait $!
