# shellcheck shell=bash
# Shared by the scripts in this folder. Sourcing it moves to the repository's root.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/joinery
PATH=$PATH:/usr/sbin:$cache/lint/bin:$cache/mypy/bin:$cache/typescript/lib/node_modules/typescript/bin:$cache/typescript/bin:$cache/promtool/usr/bin

# The profile beside cmd/server would have every package compiled a second time.
export GOFLAGS="${GOFLAGS:-$(go env GOFLAGS)} -pgo=off"

fail() {
	echo "$(basename "$0"): $*" >&2
	exit 1
}

sha256() {
	if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

# Builds the program that runs a command among private servers, and prints its path.
build_launcher() {
	go build -o "$cache/with" ./internal/testservices/with && echo "$cache/with"
}
