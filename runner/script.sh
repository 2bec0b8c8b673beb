# shellcheck shell=sh disable=SC2154
# Runs a script whose text is in the environment, as INHAUL_SOURCE_0 and onwards.
# The client has set $inhaul_dir to a random name, and defines "interpret".
# Every variable has a prefix, so that none overwrites one meant for the script.

# run_script NAME ARG... exits with the script's status. The script's own streams
# wait in descriptors 3 and 4, for stdout is the pipe to the janitor.
run_script() {
	unset INHAUL_PROGRAM inhaul_source
	inhaul_part=0
	while eval "[ \"\${INHAUL_SOURCE_$inhaul_part+set}\" ]"; do
		eval "inhaul_source=\$inhaul_source\$INHAUL_SOURCE_$inhaul_part"
		unset "INHAUL_SOURCE_$inhaul_part"
		inhaul_part=$((inhaul_part + 1))
	done
	exec 3>&1 4>&2 2>/dev/null
	{ attend "$@"; echo $?; } | (janitor)
	exit
}

# attend hands the script to its interpreter, which reads it: so noexec is no
# obstacle. Where nothing can be written, it reads a pipe.
attend() {
	inhaul_name=$1
	shift
	if store; then
		(exec >&3 2>&4 3>&- 4>&-; interpret "$inhaul_home/$inhaul_name" "$@")
	else
		{ printf %s "$inhaul_source" 3>&- 4>&- | (exec 5<&0 <&6 >&3 2>&4 3>&- 4>&- 6<&-; interpret /dev/fd/5 "$@"); } 6<&0
	fi
}

# store writes the script in a private directory, telling the janitor first.
store() {
	for inhaul_home in "${TMPDIR-}" /tmp /var/tmp /dev/shm; do
		case $inhaul_home in *[![:print:]]* | [!/]* | '') continue ;; esac
		inhaul_home=$inhaul_home/$inhaul_dir
		printf '%s\n' "$inhaul_home"
		command -p mkdir -m 700 "$inhaul_home" || continue
		printf %s "$inhaul_source" >"$inhaul_home/$inhaul_name" && return
		command -p rm -rf "$inhaul_home"
	done
	return 1
}

# janitor removes the directory once attend is over. TERM ends attend and spares
# the janitor, so that happens at once even if the script holds out until KILL.
janitor() {
	trap '' HUP INT QUIT TERM
	inhaul_home='' inhaul_status=143
	while IFS= read -r inhaul_line; do
		case $inhaul_line in
		/*) inhaul_home=$inhaul_line ;;
		*) inhaul_status=$inhaul_line ;;
		esac
	done
	[ -z "$inhaul_home" ] || command -p rm -rf "$inhaul_home"
	exit "$inhaul_status"
}
