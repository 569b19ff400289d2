#!/bin/sh
# Runs one of the sample project's plans on a temporary copy, and shows the change.
# Usage: demo.sh HEDDLE PLAN
set -eu

heddle=$1
plan=$2
copy=$(mktemp -d "${TMPDIR:-/tmp}/heddle-demo.XXXXXX")
cp -R "$(dirname "$0")/shop/." "$copy"
cd "$copy"

echo "The sample project is copied to $copy" >&2
"$heddle" run "$plan"
echo >&2
"$heddle" diff last
echo >&2
echo "Nothing was applied. To look around: cd $copy && $heddle ui --open" >&2
