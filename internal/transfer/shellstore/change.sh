# shellcheck shell=sh disable=SC2154
# Calls for agent.sh that serve owners, validation, backups, syncing and patching.

user_id() {
	id -u "$1"
}

# group_id NAME prints a group's number.
group_id() {
	if has getent; then
		entry=$(getent group "$1") || return
		entry=${entry#*:*:}
		echo "${entry%%:*}"
		return
	fi
	while IFS=: read -r name _ number _; do
		if [ "$name" = "$1" ]; then
			echo "$number"
			return
		fi
	done </etc/group
	# macOS keeps most groups elsewhere.
	entry=$(dscl . -read "/Groups/$1" PrimaryGroupID) || return
	echo "${entry##* }"
}

# validate COMMAND FILE runs the caller's command with FILE as $1, and without this
# script's settings and descriptors.
validate() {
	unset LC_ALL
	umask 022
	sh -c "$1" sh "$2" 2>&1 4>&- 6<&- 7>&-
}

# make_link TARGET NEW makes a symbolic link. On macOS it has a mode, which readlink obeys.
make_link() {
	umask 022
	ln -s -- "$1" "$2"
}

# link_or_copy FILE NEW makes NEW a hard link to FILE, or a copy where that is not allowed.
link_or_copy() {
	ln "$1" "$2" 2>/dev/null || cp -p "$1" "$2"
}

# sync_paths PATH... flushes the paths to disk, or everything if sync takes no paths or
# cannot open one.
sync_paths() {
	message=$(flush "$@" 2>&1) && return
	case $message in
	*'error syncing'* | *'Input/output error'* | *'I/O error'* | *'No space left'*)
		printf '%s\n' "$message" >&2
		return 1
		;;
	esac
	sync
}

# ---- ACLs and security labels

# find_marks PATH... sets $acl and $label if some of the paths may have one. ls marks
# an ACL after the mode, except in busybox and toybox, and on macOS if it marks extended
# attributes there. Under SELinux every file has a label.
find_marks() {
	acl='' label=''
	case $nl$(ls -ld "$@") in
	*"$nl"-?????????+*) acl=yes ;;
	*"$nl"-?????????@*)
		case $(ls -lde "$@" 2>/dev/null) in *"$nl 0: "*) acl=yes ;; esac
		;;
	esac
	if [ -z "$acl" ] && has getfacl && [ "$(getfacl -s "$@" 2>/dev/null)" ]; then
		acl=yes
	fi
	[ ! -e /sys/fs/selinux/enforce ] || label=yes
}

# copy_acl FROM TO
copy_acl() {
	if has getfacl && has setfacl && entries=$(getfacl "$1" 2>/dev/null); then
		printf '%s\n' "$entries" | setfacl -b -M - "$2" || return
		# In an NFSv4 ACL the order counts, and FreeBSD's setfacl may change it.
		case $entries in
		*everyone@*) [ "$(getfacl -q "$1")" = "$(getfacl -q "$2")" ] ;;
		esac
	else
		cp --attributes-only --preserve=mode "$1" "$2"
	fi
}

# keep_acls STAGED... gives each staged file the ACL and the label of the file that it
# will replace, which has the same name beside the staging directory.
keep_acls() {
	for staged; do
		set -- "$@" "${staged%/*/*}/${staged##*/}"
	done
	find_marks "$@"
	[ "$acl$label" ] || return 0
	status=0
	left=$(($# / 2))
	for staged; do
		[ $left -gt 0 ] || break
		left=$((left - 1))
		old=${staged%/*/*}/${staged##*/}
		[ -z "$acl" ] || copy_acl "$old" "$staged" || status=1
		[ -z "$label" ] || chcon --reference="$old" "$staged" || status=1
	done
	return $status
}

# ---- Patching

# append_range FILE OFFSET SKIP COUNT REST TO adds what get prints to the file TO.
append_range() {
	get "$@" >>"$6"
}

# sum_blocks FILE OFFSET SKIP COUNT REST DIR prints a checksum for each 16 KiB of what get
# prints. It cuts that into files in the new directory DIR, so that one process sums them all.
sum_blocks() {
	mkdir "$6" || return
	get "$@" | (cd "$6" && split -b 16384 -a 3 && sum_files x*)
	status=$?
	rm -rf "$6"
	return $status
}
