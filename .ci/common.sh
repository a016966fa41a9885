# Sourced by the checks. It enters a scratch folder, which is removed at exit.
set -euo pipefail
export OMP_NUM_THREADS=1  # these checks run side by side, where threads that spin would slow each other manyfold
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Copies the working tree to the folder $1, without .venv or anything else that git ignores.
copy_source() {
    mkdir "$1"
    git -C "$checkout" ls-files -z --cached --others --exclude-standard |
        tar -C "$checkout" --create --null --files-from - --ignore-failed-read | tar -C "$1" --extract
}

# Prints the shell block number $2 under the heading $1 of the Jetson page, so that the page itself is what CI runs.
jetson_commands() {
    awk -v heading="## $1" -v wanted="$2" '
        /^```/ { inside = section && $0 == "```sh" && ++block == wanted; next }
        /^## / { section = $0 == heading }
        inside' "$checkout/docs/jetson.md" | grep . || fail "docs/jetson.md has no shell block $2 under '$1'"
}
