# shellcheck shell=bash
# Sourced by the other scripts, from the repository's root.

# The tools live outside the checkout, so that clones share them.
# internal/testing/lab looks in the same place.
if [[ -n ${INHAUL_TOOLS:-} ]]; then
	tools=$INHAUL_TOOLS
elif ((EUID == 0)); then
	tools=/opt/inhaul-tools
else
	tools=${XDG_CACHE_HOME:-$HOME/.cache}/inhaul-tools
fi

golangci_version=2.12.2
golangci_dir=$tools/golangci-lint-$golangci_version
apidiff_version=v0.0.0-20261211212107-2c960c75c82f
apidiff_dir=$tools/apidiff-$apidiff_version
PATH=$golangci_dir/bin:$apidiff_dir/bin:$PATH:/usr/sbin:/sbin

have() {
	command -v "$1" >/dev/null
}

# sources PATTERN lists the repository's files with such a name.
sources() {
	find . -name '.?*' -type d -prune -o -name "$1" -type f -print | sort
}

# modules lists the directory of every Go module.
modules() {
	sources go.mod | sed -e '\|/testdata/|d' -e 's|/go\.mod$||'
}

# nested_modules lists the directory of every module but the root.
nested_modules() {
	modules | sed -n 's|^\./||p'
}

# require_root VERSION has each nested module require that version of the root.
require_root() {
	local module
	for module in $(nested_modules); do
		go -C "$module" mod edit -require "$(go list -m)@$1"
	done
}
