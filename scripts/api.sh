#!/usr/bin/env bash
# Usage: api.sh check | record
#
# api/*.txt lists today's API of every public package, so that a change shows in
# review. "record" rewrites the lists, and "check" fails if they are stale. Both
# fail if apidiff finds a break with the commit that api/RELEASE names.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

action=${1:-}
if [[ $action != check && $action != record ]]; then
	echo "usage: $0 check | record" >&2
	exit 2
fi

prefix=$(go list -m)
release=$(<api/RELEASE)
# Export data depends on the versions of Go and apidiff that wrote it.
cache=$tools/api-$release-$(go env GOVERSION)-$apidiff_version
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
status=0

failed() {
	printf 'FAILED: %s\n' "$1" >&2
	status=1
}

# public_packages prints the module's directory and the import path of each
# package that users can import for its API.
public_packages() {
	local module
	for module in $(modules); do
		go -C "$module" list -f "{{if and .GoFiles (ne .Name \"main\")}}$module {{.ImportPath}}{{end}}" ./... || return
	done | grep -Ev "/(internal|examples)(/|\$)| $prefix\$"
}

# file_name IMPORT_PATH prints the name of that package's files, with no extension.
file_name() {
	local path=${1#"$prefix"/}
	echo "${path//\//.}"
}

# list_api DIR writes the list of each public package in DIR.
list_api() {
	local module package export_file
	mkdir "$1"
	go build -o "$work/apitext" ./internal/testing/apitext
	while read -r module package; do
		export_file=$(go -C "$module" list -export -f '{{.Export}}' "$package")
		"$work/apitext" "$package" "$export_file" >"$1/$(file_name "$package").txt"
	done <"$work/packages"
}

# cache_release has apidiff read the release's source from git, once.
cache_release() {
	local module package staged
	[[ ! -d $cache ]] || return 0
	if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
		echo "FAILED: this checkout lacks the release, commit $release. Run \"git fetch --unshallow\"." >&2
		exit 1
	fi
	mkdir -p "$work/release" "$tools"
	git archive "$release" | tar -x -C "$work/release"
	(
		cd "$work/release"
		mkdir "$work/exports"
		public_packages >"$work/exports/packages"
		while read -r module package; do
			(cd "$module" && apidiff -w "$work/exports/$(file_name "$package")" "$package")
		done <"$work/exports/packages"
	)
	# Clones share the cache, so it appears whole or not at all.
	staged=$(mktemp -d "$cache.XXXXXX")
	cp "$work"/exports/* "$staged"
	chmod 755 "$staged"
	if [[ -d $cache ]]; then rm -r "$staged"; else mv "$staged" "$cache"; fi
}

compare_with_release() {
	local module package changes
	cache_release
	while read -r module package; do
		if ! grep -qxF "$module $package" "$work/packages"; then
			failed "the released package $package is gone"
			continue
		fi
		changes=$(cd "$module" && apidiff -incompatible "$cache/$(file_name "$package")" "$package")
		[[ -z $changes ]] || failed "$package breaks its released API"$'\n'"$changes"
	done <"$cache/packages"
}

public_packages >"$work/packages"
list_api "$work/api"
if [[ $action == record ]]; then
	rm -f api/*.txt
	cp "$work"/api/*.txt api
elif ! diff -u -N -x RELEASE api "$work/api" >&2; then
	failed 'api/ is stale. Run "make api", and commit the result.'
fi
compare_with_release
exit "$status"
