#!/usr/bin/env bash
# Usage: tests/run.sh BUILD-DIR [tests/bin/NAME.sh...]
# Runs the unit tests, the Python tests and the tool tests, or only the named files, and prints the totals.
#
# A tool test is a function test_* in a file under tests/bin. Each runs in an empty folder, under
# `set -e -o pipefail`, with the tools on PATH, $SOURCE and $BUILD set, and the helpers below.

# skip REASON: ends the test as skipped.
skip() {
  echo "skipped $*" >>"$TALLY"
  exit 77
}

# needs COMMAND...: skips the test unless they all exist.
needs() {
  local command
  for command; do command -v "$command" >/dev/null || skip "no $command"; done
}

# contains PATTERN FILE: some line matches the extended regular expression.
contains() {
  grep -Eaq -- "$1" "$2" || { echo "no match for '$1' in $2:" && head -c 2000 "$2" && return 1; }
}

# fails PATTERN COMMAND...: the command exits with 1, and its standard error matches.
fails() {
  local status=0
  "${@:2}" 2>stderr || status=$?
  contains "$1" stderr
  equal "$status" 1
}

# equal ACTUAL EXPECTED
equal() {
  [[ $1 == "$2" ]] || { echo "got '$1', expected '$2'" && return 1; }
}

run_test() {
  local file=$1 name=$2 folder=$scratch/test
  mkdir "$folder"
  (
    set -eE -o pipefail
    trap 'echo "${BASH_SOURCE[0]#"$SOURCE/"}:$LINENO: $BASH_COMMAND" >&2' ERR
    # shellcheck source=/dev/null
    source "$file"
    cd "$folder"
    "$name"
  ) >"$scratch/log" 2>&1 </dev/null
  case $? in
    0) echo passed >>"$TALLY" ;;
    77) ;;
    *)
      echo failed >>"$TALLY"
      echo "FAILED: ${file#"$SOURCE/"} $name"
      tail -n 20 "$scratch/log" | sed 's/^/    /'
      ;;
  esac
  rm -rf "$folder"
}

# With the first Python that has NumPy and pytest. tests/python/conftest.py adds to the tally.
run_python_tests() (
  [[ -d $BUILD/python ]] || skip 'the Python package is not built'
  ! grep -q fsanitize "$BUILD/config.mk" || skip 'Python cannot load a sanitized library'
  for python in ${PYTHON:-python3 /usr/bin/python3}; do
    "$python" -c 'import numpy, pytest' 2>/dev/null || continue
    PYTHONPATH=$BUILD/python "$python" -B -m pytest -q -p no:cacheprovider "$SOURCE/tests/python" ||
      (($(count failed) > 0)) || echo failed >>"$TALLY"
    return
  done
  skip 'no Python has NumPy and pytest'
)

count() { grep -c "^$1" "$TALLY"; }

SOURCE=$(realpath "$(dirname "$0")/..")
BUILD=$(realpath "${1:?usage: tests/run.sh BUILD-DIR [FILE...]}")
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export SOURCE BUILD TALLY=$scratch/tally PATH=$BUILD/bin:$PATH
touch "$TALLY"

if (($# == 0)); then
  # A crash leaves no line of its own.
  "$BUILD/tests/unit" || (($(count failed) > 0)) || echo failed >>"$TALLY"
  run_python_tests
  shopt -s nullglob
  set -- "$SOURCE"/tests/bin/*.sh
fi
for file; do
  while read -r name; do
    run_test "$(realpath "$file")" "$name"
  done < <(grep -o '^test_[a-z0-9_]*' "$file")
done

grep '^skipped' "$TALLY" | sort | uniq -c | sed -E 's/^ *([0-9]+) skipped/Skipped \1:/'
echo "$(count passed) passed, $(count failed) failed"
(($(count failed) == 0))
