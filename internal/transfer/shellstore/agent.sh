# shellcheck shell=sh disable=SC2154
# Serves one transfer. Each line of stdin is a call of a function below, and gets
# the answer: OUTPUT $nonce STATUS COMPLAINT $nonce. The client has set $nonce.
# No path starts with a dash.

LC_ALL=C TZ=UTC0 stages=''
export LC_ALL TZ
unset CDPATH QUOTING_STYLE
# shellcheck disable=SC2034 # the client's lines use it
nl=$(printf '\n.') && nl=${nl%.}
umask 077
exec 4>&1

unstage() {
	eval "set -- $stages"
	stages=
	# An SFTP server may still be writing the last of its files.
	[ $# = 0 ] || rm -rf "$@" || { sleep 1; rm -rf "$@"; }
}

# The stages go however this ends: the link and the client may be gone.
trap 'trap "" HUP TERM PIPE; unstage >/dev/null 2>&1' EXIT
trap 'exit 1' HUP TERM PIPE

answer() { printf '%s%s %s%s' "$nonce" "$1" "$2" "$nonce"; }

# try answers with what a command does.
try() {
	why=$("$@" 2>&1 >&4 </dev/null)
	status=$?
	[ $status = 0 ] && why=
	answer $status "$why"
}

# hello finds a tool for checksums, and one that is fast with large files.
hello() {
	small=''
	if command -v sha256sum >/dev/null; then small=sha256sum
	elif command -v sha256 >/dev/null; then small='sha256 -r'
	elif command -v shasum >/dev/null; then small='shasum -a 256'
	fi
	large=$small
	command -v openssl >/dev/null && large='openssl dgst -sha256 -r'
	answer 0 "${small:=$large}"
}

# equip finds what moving files without SFTP needs, in its GNU or BSD form.
equip() {
	if stat -c %f / >/dev/null 2>&1; then flag=-c format='0x%f %s %Y %u %g'
	elif stat -f %Xp / >/dev/null 2>&1; then flag=-f format='0x%Xp %z %m %u %g'
	else answer 1 'the host has neither SFTP nor stat'; return
	fi
	whole=
	dd iflag=fullblock count=0 </dev/null >/dev/null 2>&1 && whole=yes
	answer 0 ''
}

# describe prints a line of numbers for each path, and then each one's name and target.
describe() {
	[ $# -gt 0 ] || return 0
	# shellcheck disable=SC2086 # $follow is a flag or nothing
	stat $follow "$flag" "$format" "$@" || return
	for path; do
		printf '\0%s\0' "${path##*/}"
		[ "$follow" ] || [ ! -h "$path" ] || readlink "$path" || return
	done
	printf '\0\0'
}

look() { follow=$1; shift; describe "$@"; }

# present prints a digit for each path: whether there is something.
present() {
	for path; do
		if [ -e "$path" ] || [ -h "$path" ]; then printf 1; else printf 0; fi
	done
}

list() {
	follow=
	ls -d "$1/." >/dev/null && cd "$1" || return
	[ -r . ] || { echo 'Permission denied' >&2; return 1; }
	set --
	for name in ./* ./.[!.]* ./..?*; do
		[ -e "$name" ] || [ -h "$name" ] || continue
		set -- "$@" "$name"
		[ $# -lt 200 ] || { describe "$@" || return; set --; }
	done
	describe "$@"
}

# span prints $3 blocks of 1 MiB and $4 bytes more, after the first $2 blocks of file $1.
span() {
	{
		dd bs=1048576 skip="$2" count=0 &&
			{ [ "$3" = 0 ] || dd bs=1048576 count="$3"; } &&
			{ [ "$4" = 0 ] || dd bs="$4" count=1; }
	} <"$1"
}

# upto prints file $1, up to $2 bytes. Unlike span, it copes with short reads.
upto() { head -c "$2" <"$1"; }

sum() {
	true <"$1" || return
	span "$@" | $large
}

# shellcheck disable=SC2086 # $small is a command and its flags
sum_all() { cd "$1" && shift && $small "$@"; }
sum_one() { $small <"$1"; }

# put writes the next $3 bytes of stdin to file $1, after $2 blocks of 32 KiB.
put() {
	target=$1 gone=''
	[ "$2" = 0 ] || [ -f "$1" ] || target=/dev/null gone=yes
	if [ "$3" = 0 ]; then why=$({ true >>"$target"; } 2>&1)
	elif [ "$whole" ]; then why=$(dd of="$target" obs=32768 seek="$2" conv=notrunc ibs="$3" count=1 iflag=fullblock 2>&1)
	else why=$(dd of="$target" obs=32768 seek="$2" conv=notrunc ibs=1 count="$3" 2>&1)
	fi || {
		# What is left of the content must never be read as calls.
		rm -f "$1"
		rmdir "${1%/*}" 2>/dev/null
		answer 1 "$why"
		exit 1
	}
	if [ "$gone" ]; then answer 1 'No such file or directory'; else answer 0 ''; fi
}

# keep takes charge of stages, given as quoted words.
keep() { stages="$stages $1"; answer 0 ''; }
drop() { unstage >/dev/null 2>&1; answer 0 ''; }

own() { chown -h "$1:$2" "$3" || chgrp -h "$2" "$3"; }
remove() { rmdir "$1" || rm -f "$1"; }

# make_dirs makes directories with a umask, which keeps a setgid bit that they inherit.
make_dirs() { umask "$1" && shift && mkdir "$@"; }

while IFS= read -r line; do eval "$line"; done
