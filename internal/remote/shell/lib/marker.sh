# shellcheck shell=sh disable=SC2154
# The host's half of package marker.

# marker prints a marker whose body is its arguments, which hold no backslash. It
# is one write, so nothing lands inside it. The client has set $inhaul_prefix.
marker() {
	echo "$inhaul_prefix$*"
}
