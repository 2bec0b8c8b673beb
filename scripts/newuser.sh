#!/usr/bin/env bash
# Releases the working tree in a scratch repository, and follows README.md as a
# new user would, from an empty module: once with git as the source, and once
# with module zips from a proxy. The user has a module cache of their own, so the
# trial release never enters yours, and they reach no network.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

root=$PWD
path=$(go list -m)
nested=$(modules | sed -n 's|^\./||p')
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

# release_version prints the version of the root that the nested modules require.
release_version() {
	local module
	for module in $nested; do
		go -C "$module" list -m -f '{{.Version}}' "$path"
	done | sort -u
}

# release commits the files anew, as the checkout's history may be shallow.
release() {
	local module
	mkdir "$work/origin"
	(cd "$root" && git ls-files -z --cached --others --exclude-standard |
		while IFS= read -rd '' file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done |
		tar -c --null -T -) | tar -x --no-same-owner -C "$work/origin"
	cd "$work/origin"
	git init -q -b main
	git add -Af
	git commit -qm "Release $version"
	git tag "$version"
	for module in $nested; do
		git tag "$module/$version"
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

	# Each in an empty module, so that it has to bring the root by itself.
	for module in $nested; do
		mkdir "$work/$1-${module##*/}"
		cd "$work/$1-${module##*/}"
		step go mod init example.com/hello
		step go get "$path/$module"
		printf 'package hello\n\nimport _ "%s"\n' "$path/$module" >hello.go
		step go list -deps -f '{{with .Module}}{{.Path}} {{.Version}}{{end}}'
		printed "$path $version"
		printed "$path/$module $version"
		step go mod tidy
	done
}

version=$(release_version)
[[ $version =~ ^v[1-9][0-9]*\.[0-9]+\.[0-9]+$ ]] ||
	fail "the nested modules must all require one released version of $path, not: $version"

# This also downloads all that a user needs, which is then served from your cache.
echo "Are the modules tidy?"
for module in $(modules); do
	step go -C "$module" mod tidy -diff
done
others=file://$(go env GOMODCACHE)/cache/download

GOCACHE=$(go env GOCACHE)
PATH=$work/bin:$(go env GOROOT)/bin:$PATH
export GOCACHE HOME=$work GOENV=off GOWORK=off GOTOOLCHAIN=local GOFLAGS=-modcacherw
export GOMODCACHE=$work/modules GOBIN=$work/bin GOSUMDB=off
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GOPRIVATE GONOPROXY
git config --global safe.directory "$root"
git config --global user.name release
git config --global user.email release@example.com
git config --global "url.file://$work/origin.insteadOf" "https://$path"
release

GOPROXY=$others GONOPROXY=$path follow_readme git

# The zips that go has just made from the tags are what a proxy would serve.
mkdir -p "$work/zips/$path"
cp -R "$GOMODCACHE/cache/download/$path/." "$work/zips/$path"
rm -rf "$work/origin"
GOPROXY=file://$work/zips,$others follow_readme proxy
