#!/usr/bin/env bash
# Usage: api.sh check | record
#
# api/ holds the released API of every public package, as apidiff's export data.
# "check" fails if a package has changed incompatibly or is gone; "record" says
# what has changed and takes today's API as the released one.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh
shopt -s nullglob

root=$PWD
prefix=$(go list -m)

# public_packages prints the module's directory and the import path of each
# package that users can import for its API.
public_packages() {
	local module
	for module in $(modules); do
		go -C "$module" list -f "{{if and .GoFiles (ne .Name \"main\")}}$module {{.ImportPath}}{{end}}" ./... || return
	done | grep -Ev "/(internal|examples)(/|\$)| $prefix\$"
}

# record_of IMPORT_PATH prints the name of that package's record.
record_of() {
	local path=${1#"$prefix"/}
	echo "api/${path//\//.}.export"
}

check() {
	local module=$1 package=$2 file=$3 changes
	if [[ ! -f $file ]]; then
		echo "Not released yet: $package has no record in api/." >&2
		return
	fi
	changes=$(cd "$module" && apidiff -incompatible "$root/$file" "$package")
	if [[ -n $changes ]]; then
		printf 'FAILED: %s breaks its released API\n%s\n' "$package" "$changes" >&2
		status=1
	fi
}

record() {
	local module=$1 package=$2 file=$3 changes="New."
	if [[ -f $file ]]; then
		changes=$(cd "$module" && apidiff "$root/$file" "$package")
	fi
	[[ -n $changes ]] || return 0
	printf '%s\n%s\n' "$package" "$changes"
	# Export data names the source files, so their directories are trimmed.
	(cd "$module" && GOFLAGS="$(go env GOFLAGS) -trimpath" apidiff -w "$root/$file" "$package")
}

action=${1:-}
if [[ $action != check && $action != record ]]; then
	echo "usage: $0 check | record" >&2
	exit 2
fi

status=0
current=" "
packages=$(public_packages)
mkdir -p api
while read -r -u 3 module package; do
	file=$(record_of "$package")
	current+="$file "
	if [[ $action == record ]]; then
		record "$module" "$package" "$file"
	else
		check "$module" "$package" "$file"
	fi
done 3<<<"$packages"

records=(api/*.export)
if ((${#records[@]} == 0)); then
	echo "FAILED: api/ holds no record." >&2
	exit 1
fi
for file in "${records[@]}"; do
	if [[ $current == *" $file "* ]]; then
		continue
	elif [[ $action == record ]]; then
		rm -v "$file"
	else
		echo "FAILED: the package of $file is gone." >&2
		status=1
	fi
done
exit "$status"
