# shellcheck shell=sh
# Gathers facts, as raw text for the client to read. All probes run at once, so one
# that hangs delays no other; the command's idle limit then ends it. Their lines
# mingle, so each names its probe:
#
#   PROBE begin
#   PROBE = TEXT
#   PROBE end STATUS
#
# A probe is named for its fact. Each mount has one of its own, "mount:N".

gather_facts() {
	unset INHAUL_PROGRAM
	export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
	set -f
	IFS=$(printf '\n.')
	IFS=${IFS%.}
	for fact in "$@"; do
		echo "$fact begin"
		case $fact in
		mounts) mounts & ;;
		*) probe "$fact" "read_$fact" & ;;
		esac
	done
	wait
}

# probe NAME COMMAND... reports what the command prints, in one write a line.
probe() {
	name=$1
	shift
	text=$("$@" 2>&1)
	status=$?
	for line in $text; do print_line "$name = $line"; done
	echo "$name end $status"
}

read_os() {
	if [ -e /etc/os-release ]; then cat /etc/os-release
	elif [ -e /usr/lib/os-release ]; then cat /usr/lib/os-release
	elif command -v sw_vers >/dev/null; then sw_vers
	else echo "NAME=$(uname -s)"; echo "VERSION_ID=$(uname -r)"
	fi
}

read_kernel() { uname -s && uname -r && uname -m && uname -n; }

# first_sysctl prints the value of the first name that the host knows. OpenBSD's sysctl
# succeeds for any name.
first_sysctl() {
	for key; do
		value=$(sysctl -n "$key" 2>/dev/null)
		[ "$value" ] && print_line "$value" && return
	done
	echo "no value in /proc, or from sysctl $*" >&2
	return 1
}

read_cpu() {
	count=$({ getconf _NPROCESSORS_ONLN || grep -c ^processor /proc/cpuinfo || sysctl -n hw.ncpu; } 2>/dev/null)
	echo "count: $count"
	if [ -r /proc/cpuinfo ]; then sed '/^$/q' /proc/cpuinfo | grep -E '^(model name|cpu model|cpu)[[:space:]]*:'
	else echo "model name: $(first_sysctl machdep.cpu.brand_string hw.model 2>/dev/null)"
	fi
	return 0
}

read_memory() {
	if [ -r /proc/meminfo ]; then grep -E '^(Mem|Swap)' /proc/meminfo
	else total=$(first_sysctl hw.memsize hw.physmem) && echo "MemTotal: $total"
	fi
}

read_addresses() {
	if command -v ip >/dev/null; then ip -o addr
	elif [ "$(uname -s)" = OpenBSD ]; then ifconfig -A # -a leaves out aliases
	else ifconfig -a
	fi
}

read_uptime() {
	if [ -r /proc/uptime ]; then cat /proc/uptime
	else boot=$(first_sysctl kern.boottime) && boot=${boot#*sec = } && echo $(($(date +%s) - ${boot%%,*}))
	fi
}

# mounts lists the file systems without touching any, and starts a probe for each.
# It passes over the kernel's own, and autofs, where looking would mount.
mounts() {
	number=0
	if [ -r /proc/self/mounts ]; then
		while IFS=' ' read -r source point type options _; do
			case $type in
			autofs | binfmt_misc | bpf | cgroup | cgroup2 | configfs | debugfs | devpts | efivarfs | fusectl | hugetlbfs) ;;
			mqueue | nfsd | nsfs | proc | pstore | rpc_pipefs | securityfs | selinuxfs | sysfs | tracefs) ;;
			*) measure "table $source $point $type ${options%%,*}" statfs "$point" ;;
			esac
		done </proc/self/mounts
	elif list=$(mount 2>&1); then
		for line in $list; do
			point=${line#* on }
			point=${point%' ('*}
			case $line in *autofs*) ;; *) measure "listed $line" df -Pk "${point% type *}" ;; esac
		done
	else
		probe mounts mount
		return
	fi
	echo "mounts end 0"
	wait
}

# measure DESCRIPTION COMMAND... starts the probe of one mount.
measure() {
	number=$((number + 1))
	print_line "mount:$number begin $1"
	shift
	probe "mount:$number" "$@" &
}

# statfs takes a mount point with the kernel's \ooo escapes. It is not df, which in
# busybox looks at the other mounts too.
statfs() {
	rest=$1 path=
	while :; do
		case $rest in
		*\\*) path=$path${rest%%\\*}\\0 rest=${rest#*\\} ;;
		*) break ;;
		esac
	done
	if [ "$path" ]; then path=$(printf '%b.' "$path$rest"); else path=$rest.; fi
	exec stat -f -c 'blocks %S %b %f %a' "${path%.}"
}
