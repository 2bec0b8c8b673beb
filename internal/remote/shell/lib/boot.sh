# shellcheck shell=sh disable=SC2034
# Telling one boot of a host from the next.

# read_boot_id sets $boot to this boot's id, or to nothing if the host has none.
read_boot_id() {
	read -r boot </proc/sys/kernel/random/boot_id && return
	boot=$(
		PATH=$PATH:/usr/sbin:/sbin
		sysctl -n kern.bootsessionuuid || sysctl -bn kern.boot_id | od -An -tx1 | tr -d ' \n'
	)
}
