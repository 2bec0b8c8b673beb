#!/usr/bin/env bash
# Publishes the working tree in a scratch repository, and builds the nested modules
# from its main branch. Then releases it there, and follows README.md as a new user
# would, from an empty module: once with git as the source, and once with module
# zips from a proxy. The user has a module cache of their own, so the trial release
# never enters yours, and they reach no network.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

root=$PWD
path=$(go list -m)
nested=$(nested_modules)
version=v1.999.0 # of the trial release, which has to be the latest
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# step COMMAND... runs a command, and shows its output only if it fails.
step() {
	echo "  $*"
	"$@" >"$work/output" 2>&1 || {
		cat "$work/output" >&2
		fail "$*"
	}
}

# printed TEXT checks the output of the last step.
printed() {
	grep -qF -- "$1" "$work/output" || fail "expected \"$1\" in: $(<"$work/output")"
}

# readme COMMAND runs the first command in README.md that starts so.
readme() {
	local words
	read -ra words < <(grep -m1 -oE "(^|\`)$1 [^\`#]*" "$root/README.md" | tr -d '`') ||
		fail "README.md has no \"$1\" command"
	step "${words[@]}"
}

# publish makes a repository that has the checkout's history, and then its files.
publish() {
	git init -q -b main "$work/origin"
	cd "$work/origin"
	git fetch -q --tags "$root" HEAD
	git update-ref HEAD FETCH_HEAD
	(cd "$root" && git ls-files -z --cached --others --exclude-standard |
		while IFS= read -rd '' file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done |
		tar -c --null -T -) | tar -x --no-same-owner
	git add -Af
	git commit -q --allow-empty -m "The working tree"
}

# release does what CONTRIBUTING.md says under "Releasing".
release() {
	local module
	cd "$work/origin"
	require_root "$version"
	git commit -qam "Release $version"
	git tag "$version"
	for module in $nested; do
		git tag "$module/$version"
	done
}

# use_module DIR MODULE QUERY gets a nested module in an empty module, so that it
# has to bring the root by itself.
use_module() {
	mkdir "$work/$1-${2##*/}"
	cd "$work/$1-${2##*/}"
	step go mod init example.com/hello
	printf 'package hello\n\nimport _ "%s"\n' "$path/$2" >hello.go
	step go get "$path/$2@$3"
	step go mod tidy
}

# build_from_main builds each nested module with the root that its go.mod requires.
build_from_main() {
	local module
	echo "From main, before a release:"
	for module in $nested; do
		(use_module main "$module" main && step go build) ||
			fail "$module does not build with the root that it requires. Commit, run \"make pin\", and commit again."
	done
}

# follow_readme NAME is a new user, with nothing downloaded or installed.
follow_readme() {
	local module example
	echo "From $1:"
	rm -rf "$GOMODCACHE" "$GOBIN"
	mkdir "$work/$1"
	cd "$work/$1"
	step go mod init example.com/hello

	readme "go get"
	awk '/^```/ && inside { exit } inside; /^```go$/ { inside = 1 }' "$root/README.md" >main.go
	step go build
	if ./hello 'web[1-' >"$work/output" 2>&1; then
		fail "the README's program took a broken host list"
	fi
	printed bracket

	readme "go install"
	printf '[web]\nweb1 ansible_connection=local\n' >hosts.ini
	readme inhaul
	printed "load average"
	step go install "$path/examples/...@latest"
	for example in "$root"/examples/*/main.go; do
		example=$(basename "$(dirname "$example")")
		[[ -x $GOBIN/$example ]] || fail "$example was not installed"
	done

	for module in $nested; do
		use_module "$1" "$module" latest
		step go list -deps -f '{{with .Module}}{{.Path}} {{.Version}}{{end}}'
		printed "$path $version"
		printed "$path/$module $version"
	done
}

# This also downloads all that a user needs, which is then served from your cache.
echo "Are the modules tidy?"
for module in $(modules); do
	step go -C "$module" mod tidy -diff
done
others=file://$(go env GOMODCACHE)/cache/download

GOCACHE=$(go env GOCACHE)
PATH=$work/bin:$(go env GOROOT)/bin:$PATH
export GOCACHE HOME=$work GOENV=off GOWORK=off GOTOOLCHAIN=local GOFLAGS='-modcacherw -trimpath'
export GOMODCACHE=$work/modules GOBIN=$work/bin GOSUMDB=off
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GOPRIVATE GONOPROXY
git config --global safe.directory '*'
git config --global user.name release
git config --global user.email release@example.com
git config --global "url.file://$work/origin.insteadOf" "https://$path"

publish
GOPROXY=$others GONOPROXY=$path build_from_main

release
GOPROXY=$others GONOPROXY=$path follow_readme git

# The zips that go has just made from the tags are what a proxy would serve.
mkdir -p "$work/zips/$path"
cp -R "$GOMODCACHE/cache/download/$path/." "$work/zips/$path"
rm -rf "$work/origin"
GOPROXY=file://$work/zips,$others follow_readme proxy
