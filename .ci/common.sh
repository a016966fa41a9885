# Sourced by the checks. It enters a scratch folder, which is removed at exit.
set -euo pipefail
export OMP_NUM_THREADS=1  # these checks run side by side, where threads that spin would slow each other manyfold
checkout=$(cd "$(dirname "$0")/.." && pwd)
kernel=edgenmt/runtime/backends/native/_kernel.abi3.so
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

# Installs the working tree in the folder $1, with its kernel compiled with the flags $2. A warning is an error.
install_with_kernel() {
    copy_source "$1-source"
    CFLAGS="-Wall -Wextra -Wshadow -Wconversion -Werror $2" "$checkout/.venv/bin/python" -m pip install --verbose \
        --no-deps --no-compile --target "$1" "./$1-source" >build.log 2>&1
    [ -f "$1/$kernel" ] || fail "the kernel did not compile: $(cat build.log)"
}

# Sets EDGENMT_TEST_MODELS to a folder of the tests' bundles, unless .ci/run has exported them for every check.
export_test_models() {
    [ -z "${EDGENMT_TEST_MODELS:-}" ] || return 0
    export EDGENMT_TEST_MODELS=$scratch/models
    (cd "$checkout" && .venv/bin/python -m tests.random_models "$EDGENMT_TEST_MODELS")
}

# Prints the shell block number $2 under the heading $1 of the Jetson page, so that the page itself is what CI runs.
jetson_commands() {
    awk -v heading="## $1" -v wanted="$2" '
        /^```/ { inside = section && $0 == "```sh" && ++block == wanted; next }
        /^## / { section = $0 == heading }
        inside' "$checkout/docs/jetson.md" | grep . || fail "docs/jetson.md has no shell block $2 under '$1'"
}
