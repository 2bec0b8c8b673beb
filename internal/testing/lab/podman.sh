# shellcheck shell=sh
# Sets podman up to work inside a host.
set -eu

mkdir -p /etc/containers
cat >/etc/containers/storage.conf <<EOF
[storage]
driver = "vfs"
graphroot = "/tmp/podman"
runroot = "/run/podman"
EOF
cat >/etc/containers/containers.conf <<EOF
[containers]
default_ulimits = []
default_sysctls = []
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
exit_command_delay = 1
EOF
