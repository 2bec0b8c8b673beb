#!/usr/bin/env bash
# Usage: install-tools.sh [test] [lint] [bench]
#
# Installs what is missing for the tests, the linters or the benchmark. What
# cannot be installed is named and left out, which under CI is an error.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh
umask 022

openssh_version=10.5
temporal_version=1.7.0
incomplete=false
apt_updated=false

left_out() {
	echo "Left out $1: $2." >&2
	incomplete=true
}

# apt_ready WHAT refreshes the package lists once, or says why WHAT cannot be had.
apt_ready() {
	if ! have apt-get; then
		left_out "$1" "this system has no apt-get"
		return 1
	elif ((EUID != 0)); then
		left_out "$1" "installing needs root"
		return 1
	fi
	if ! $apt_updated; then
		apt-get update -qq || echo "Going on with the old package lists." >&2
		apt_updated=true
	fi
}

apt_install() {
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		-o DPkg::Lock::Timeout=120 "$@" >/dev/null
}

# debian PROGRAM:PACKAGE... installs the package of each missing program.
debian() {
	local pair missing=()
	for pair; do
		have "${pair%:*}" || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	apt_ready "${missing[*]}" || return 0
	echo "Installing ${missing[*]}"
	apt_install "${missing[@]}" || left_out "${missing[*]}" "apt-get failed"
}

# unpack PACKAGE DIR unpacks a Debian package and installs only its libraries.
unpack() {
	local work libraries status=0
	mkdir -p "$2" && work=$(mktemp -d) || return
	(
		cd "$work" &&
			apt-get download -qq -o APT::Sandbox::User=root "$1" &&
			mapfile -t libraries < <(dpkg-deb -f ./*.deb Depends | tr , '\n' |
				awk '$1 ~ /^(lib|zlib)/ { print $1 }') &&
			apt_install --no-upgrade "${libraries[@]}" &&
			dpkg -x ./*.deb "$2"
	) || status=$?
	rm -rf "$work"
	return "$status"
}

# debian_unpacked PACKAGE PROGRAM provides PROGRAM, unless the machine has it.
# Installing openssh-server would write /etc/ssh and start a daemon on port 22.
debian_unpacked() {
	local dir=$tools/openssh-debian
	[[ -x $2 ]] && return
	[[ -x $dir$2 && $(ldd "$dir$2") != *"not found"* ]] && return
	apt_ready "$1" || return 0
	echo "Unpacking $1 into $dir"
	unpack "$1" "$dir" || left_out "$1" "it could not be unpacked"
}

newer_openssh() {
	local dir=$tools/openssh-new what="the newer OpenSSH ($openssh_version)"
	[[ -x $dir/bin/sshd ]] && return
	if ! have micromamba; then
		left_out "$what" "micromamba is not installed"
	elif ((EUID != 0)); then
		left_out "$what" "the tests that use it need root"
	else
		echo "Installing OpenSSH $openssh_version into $dir"
		micromamba create -y -q -p "$dir" -c conda-forge "openssh=$openssh_version" ||
			left_out "$what" "micromamba failed"
	fi
}

# temporal_cli provides the development server, for runner/temporalrunner.
temporal_cli() {
	local dir=$tools/temporal what="the Temporal CLI ($temporal_version)"
	if have temporal || [[ -x $dir/bin/temporal ]]; then
		return
	elif ! have micromamba; then
		left_out "$what" "micromamba is not installed"
	else
		echo "Installing the Temporal CLI $temporal_version into $dir"
		micromamba create -y -q -p "$dir" -c conda-forge "temporalio-cli=$temporal_version" ||
			left_out "$what" "micromamba failed"
	fi
}

golangci_lint() {
	[[ -x $golangci_dir/bin/golangci-lint ]] && return
	echo "Installing golangci-lint $golangci_version into $golangci_dir"
	if have micromamba &&
		micromamba create -y -q -p "$golangci_dir" -c conda-forge "golangci-lint=$golangci_version"; then
		return
	fi
	GOBIN=$golangci_dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version" ||
		left_out golangci-lint "go install failed"
}

apidiff_tool() {
	[[ -x $apidiff_dir/bin/apidiff ]] && return
	echo "Installing apidiff into $apidiff_dir"
	GOBIN=$apidiff_dir/bin go install "golang.org/x/exp/cmd/apidiff@$apidiff_version" ||
		left_out apidiff "go install failed"
}

# Clones share the directory, so they take turns.
if have flock && mkdir -p "$tools" 2>/dev/null && [[ -w $tools ]]; then
	exec 9>"$tools/.lock"
	flock 9
fi

for purpose; do
	case $purpose in
	test)
		debian ssh:openssh-client puttygen:putty-tools openssl:openssl nc.openbsd:netcat-openbsd dropbear:dropbear-bin sudo:sudo \
			dash:dash zsh:zsh fish:fish tcsh:tcsh busybox:busybox \
			ksh93:ksh93u+m mksh:mksh yash:yash posh:posh toybox:toybox \
			ip:iproute2 ifconfig:net-tools nft:nftables sshfs:sshfs fusermount3:fuse3 \
			podman:podman crun:crun doas:opendoas kinit:krb5-user kdb5_util:krb5-kdc kadmin.local:krb5-admin-server rsync:rsync setfacl:acl \
			busctl:systemd dbus-daemon:dbus ps:procps setpriv:util-linux shellcheck:shellcheck ansible-playbook:ansible-core
		compgen -G '/usr/lib/*/security/pam_systemd.so' >/dev/null || debian pam_systemd.so:libpam-systemd
		debian_unpacked openssh-server /usr/sbin/sshd
		debian_unpacked openssh-sftp-server /usr/lib/openssh/sftp-server
		newer_openssh
		temporal_cli
		;;
	lint)
		debian shellcheck:shellcheck
		golangci_lint
		apidiff_tool
		;;
	bench)
		debian ssh:openssh-client pdsh:pdsh parallel-ssh:pssh clush:clustershell ansible:ansible-core \
			podman:podman crun:crun busybox:busybox strace:strace rsync:rsync
		debian_unpacked openssh-server /usr/sbin/sshd
		debian_unpacked openssh-sftp-server /usr/lib/openssh/sftp-server
		;;
	*)
		echo "usage: $0 [test] [lint] [bench]" >&2
		exit 2
		;;
	esac
done

if $incomplete; then
	[[ ${CI:-} != true ]] || exit 1
	echo "What needs these will be skipped." >&2
fi
