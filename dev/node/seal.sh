#!/bin/sh
# seal.sh COMMAND...: runs COMMAND as PID 1 of new namespaces, with the mounts and network of a node.
set -eu

if [ $$ != 1 ]; then
  CGROUPS=$(stat --file-system --format %T /sys/fs/cgroup)
  export CGROUPS
  if [ "$CGROUPS" = cgroup2fs ]; then
    mkdir -p /sys/fs/cgroup/releasegate-node
  fi
  exec unshare --ipc --mount --net --pid --uts --fork --mount-proc sh "$0" "$@"
fi

if [ -z "${OWN_CGROUPS:-}" ]; then
  if [ "$CGROUPS" = cgroup2fs ]; then echo 0 >/sys/fs/cgroup/releasegate-node/cgroup.procs; fi
  OWN_CGROUPS=1 exec unshare --cgroup sh "$0" "$@"
fi

hostname node
mount --make-rshared /
for directory in /run /var/log /var/lib/cni /var/lib/kubelet; do
  mount -o X-mount.mkdir -t tmpfs tmpfs $directory
done

mount -t sysfs sysfs /sys
if [ "$CGROUPS" = cgroup2fs ]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  # cgroup v2 delegates controllers only from a cgroup that contains no process.
  mkdir -p /sys/fs/cgroup/daemons
  echo 0 >/sys/fs/cgroup/daemons/cgroup.procs
  sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
else
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in blkio cpu cpuacct cpuset devices freezer memory pids; do
    mount -t cgroup -o X-mount.mkdir,$controller cgroup /sys/fs/cgroup/$controller
  done
  if grep -q name=systemd /proc/self/cgroup; then
    mount -t cgroup -o X-mount.mkdir,none,name=systemd cgroup /sys/fs/cgroup/systemd
  fi
fi

# The kubelet writes these host-wide sysctls, so copies are bind-mounted over them.
for setting in kernel/panic kernel/panic_on_oops vm/overcommit_memory vm/panic_on_oom; do
  copy=$(mktemp -p /run)
  cat /proc/sys/$setting >"$copy"
  mount --bind "$copy" /proc/sys/$setting
done

# Without a fixed MAC address, the bridge's address would change whenever a Pod is added or removed.
ip -batch - <<END
link set lo up
link add cni0 up address 02:00:00:00:00:01 type bridge
address add 10.244.0.1/16 dev cni0
route add default dev cni0
END

exec "$@"
