#!/bin/busybox sh
# shellcheck shell=sh
# The lab's first process: bring up Soft-RoCE on the host's read-only files, and run the agent.
/bin/busybox --install -s /bin
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
trap 'poweroff -f' EXIT
set -e

mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do
	insmod "$module"
done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/shm
mount -t tmpfs tmpfs /host/dev/shm
# No tracefs, so syscalls are counted through libc: switching tracepoints patches the running
# kernel, and an emulated guest has locked up in a trial that did so.
# Some releases search this at every start, which takes seconds under emulation.
mount -o bind /dev/null /host/proc/kallsyms

hostname lab
ip link set lo up
ip address add 192.0.2.1/24 dev dummy0
ip link set dummy0 up
chroot /host /usr/bin/env rdma link add rxe0 type rxe netdev dummy0

# The kernel hands us the variable from its command line.
agent=$(echo "${fabdiff_agent:?}" | base64 -d)
# shellcheck disable=SC3045 # busybox has -l
ulimit -l unlimited
port=$(echo /dev/vport*)
chroot /host "$agent" <>"$port" >&0
