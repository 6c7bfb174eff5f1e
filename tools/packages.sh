#!/bin/sh
# Usage: packages.sh check|install PACKAGE=PROBE...
# Lists the packages whose PROBE (a header, path or command) is missing; `install` installs them.
set -eu
action=$1
shift

is_present() {
    case $1 in
    # -MG tolerates a header that includes C++ headers.
    *.h) ${CC:-cc} -M -MG -include "$1" -x c /dev/null 2>/dev/null | grep -q "/$1" ;;
    /*) [ -e "$1" ] ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing=
for entry; do
    package=${entry%%=*}
    case "$missing " in *" $package "*) continue ;; esac
    is_present "${entry#*=}" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo="sudo "
echo "These system packages are missing:$missing" >&2
if ! command -v apt-get >/dev/null; then
    echo "Those are their names in Debian and Ubuntu. Install their equivalents, then try again." >&2
    exit 1
fi
if [ "$action" = check ] || { [ -n "$sudo" ] && ! command -v sudo >/dev/null; }; then
    echo "Install them with: ${sudo}apt-get install$missing" >&2
    exit 1
fi
# One unreachable source among several makes the update fail, yet the install may still work.
${sudo}apt-get update -qq || true
${sudo}env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
