#!/usr/bin/env bash
# Runs every static check on every module, and reports all that fail.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

root=$PWD
quickly='-gcflags=all=-N -l -dwarf=false' # for code that is compiled and never run
status=0
# The cache holds paths. With another checkout's, golangci-lint looks there for nolint comments.
export GOLANGCI_LINT_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/golangci-lint-checkouts$root

check() {
	"$@" || {
		echo "FAILED in $PWD: $*" >&2
		status=1
	}
}

# optional PROGRAM succeeds if the check is to run. CI skips nothing.
optional() {
	if ! have "$1" && [[ ${CI:-} != true ]]; then
		echo "Skipped $1: it is not installed." >&2
		return 1
	fi
}

unformatted=$(sources '*.go' | xargs gofmt -l)
if [[ -n $unformatted ]]; then
	printf 'FAILED: gofmt would change\n%s\n' "$unformatted" >&2
	status=1
fi

if optional shellcheck; then
	sources '*.sh' | xargs shellcheck -x .ci/run || status=1
fi

if optional apidiff; then
	check bash scripts/api.sh check
fi

for module in $(modules); do
	cd "$root/$module"
	check go vet ./...
	if optional golangci-lint; then
		check golangci-lint run --allow-parallel-runners --config "$root/.golangci.yml" ./...
	fi
	for os in darwin windows; do
		check env GOOS="$os" go build "$quickly" -o /dev/null ./...
		# This takes in the tests too, which for the other modules would cost minutes.
		[[ $module != . ]] || check env GOOS="$os" go vet "$quickly" ./...
	done
done
exit "$status"
