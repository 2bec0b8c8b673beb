# shellcheck shell=sh disable=SC2154
# Tries once to take the lock $1 in the directory $2, and if it does, holds it. The
# package comment has the protocol. The client has set:
#   INHAUL_NONCE    a random word
#   INHAUL_HOLDER   one word that describes the client
#   INHAUL_TIMES    three numbers of seconds, as in the type Times

export LC_ALL=C
unset INHAUL_PROGRAM
umask 022
exec 2>/dev/null

# read_clock sets $now, in seconds. Where it can, it reads a clock that is never set.
read_clock() {
	if [ -r /proc/uptime ] && read -r now _ </proc/uptime; then now=${now%.*}; else now=$(date +%s); fi
	is_number "$now"
}

# is_number guards arithmetic, where some shells would run text from a claim.
is_number() {
	case $1 in
	'' | *[!0-9]* | 0?* | ???????????*) return 1 ;;
	esac
}

# write_claim makes this contender's claim last for $1 seconds from $now.
write_claim() {
	expires=$((now + $1))
	print_line "$boot $since $expires $2 $INHAUL_HOLDER" >"$own/new" && mv -f "$own/new" "$own/claim"
}

remove_claim() {
	rm -f "$1/claim" "$1/new"
	rmdir "$1"
}

# find_rival succeeds if another contender has a claim in force, and describes it in
# $rival. It removes this user's claims that have run out.
find_rival() {
	for other in "$prefix"*; do
		if [ "$other" = "$own" ] || [ -h "$other" ] || [ ! -f "$other/claim" ]; then continue; fi
		read -r its_boot its_since its_end state holder <"$other/claim" || continue
		if [ "$its_boot" = "$boot" ] && is_number "$its_since" && is_number "$its_end" && [ "$now" -le "$its_end" ]; then
			rival="$((now - its_since)) $((its_end - now + 1)) $state $holder"
			return 0
		fi
		if extended_test -O "$other"; then remove_claim "$other"; fi
	done
	return 1
}

# give_up withdraws the claim of a client that has not been told that it has the lock.
give_up() {
	remove_claim "$own"
	print_line "$1"
	exit 0
}

# abandon ends a holder whose client has gone. If the client was heard a moment ago,
# its link has closed, and its commands are being ended now. Otherwise the link is
# silent, and they may run until the claim runs out.
abandon() {
	trap '' HUP PIPE TERM
	if read_clock && [ $((now - renewed)) -le "$recent" ]; then
		write_claim "$linger" gone
	else
		write_claim $((expires - now)) gone
	fi
	exit 1
}

hold() {
	renewed=$now
	trap abandon HUP PIPE TERM
	echo held
	while read_request; do
		if ! read_clock || [ "$now" -gt $expires ] || [ ! -f "$own/claim" ]; then
			give_up 'error its claim has run out, or was removed'
		fi
		[ "$request" != release ] || give_up released
		renewed=$now
		write_claim "$lease" held || { echo 'error its claim cannot be renewed' && exit; }
		echo renewed
	done
	abandon
}

prefix=$2/inhaul-lock.$1@
own=$prefix$INHAUL_NONCE
# shellcheck disable=SC2086 # three words
set -- $INHAUL_TIMES
lease=$1 linger=$2 recent=$3
read_boot_id
boot=${boot:-unknown}
read_clock || give_up 'error the host has neither /proc/uptime nor date +%s'
since=$now

find_rival && give_up "busy $rival"
trap 'give_up contended' HUP PIPE TERM
problem=$(mkdir -m 755 "$own" 2>&1) || give_up "error $problem"
# A directory that can be written and not listed would hide every rival.
set -- "$prefix"*
[ -e "$1" ] || give_up 'error its directory cannot be listed'
write_claim "$lease" held || give_up 'error its claim cannot be written'
find_rival && give_up contended
hold
