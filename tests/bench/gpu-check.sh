#!/usr/bin/env bash
# Usage: gpu-check.sh [--build=DIR] [STAGE[=SECONDS]...]
# Checks a GPU, in stages; docs/gpu.md describes them. A stage that fails or runs out of time stops
# no other. Each leaves its log in $RESULTS, and a line in the summary there, as it ends.
# In an unpacked gpu-pack, it needs no --build. PYTHON names an interpreter that has PyTorch.
# shellcheck disable=SC2317  # The stages are called by name.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
build=$here
if [[ ${1:-} == --build=* ]]; then build=$(realpath "${1#*=}") && shift; fi
export PATH=$build/bin:$PATH NNETKIT_REQUIRE_GPU=1

stages=(tools tests networks operators pytorch sanitizer conformance)
declare -A seconds=([tools]=60 [tests]=120 [networks]=90 [operators]=60 [pytorch]=90
  [sanitizer]=90 [conformance]=90)
skipped=77

# Only the project's programs get the packed libraries.
ours() { LD_LIBRARY_PATH=$build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"; }
bench() { ours "$build/tests/bench" "$@"; }
skip() { echo "Skipped: $*" && exit "$skipped"; }

# compare LABEL LEAST-DB: how far the error in gpu.txt lies below the values in cpu.txt.
compare() {
  paste <(tr -s ' ' '\n' <cpu.txt) <(tr -s ' ' '\n' <gpu.txt) | awk -v label="$1" -v least="$2" '
    $1 ~ /^-?[0-9]/ && $2 ~ /^-?[0-9]/ { signal += $1 ^ 2; noise += ($1 - $2) ^ 2; next }
    $1 != $2 { unlike = 1 }
    END { db = unlike || signal == 0 ? 0 : 10 * log(signal / (noise + 1e-20 * signal)) / log(10)
          printf "%-32s error at -%.0f dB%s\n", label, db, db < least ? ": TOO LARGE" : ""
          exit db < least }'
}

stage_tools() {
  local network run precision gpu status=0
  cd "$(mktemp -d -p "$RESULTS")"
  trap 'rm -r "$PWD"' EXIT
  awk 'BEGIN { for (u = 0; u < 2; u++) {
    printf "u%d [", u; printf "u%d", u >"alignments"
    for (t = 0; t < 120; t++) { print ""; for (c = 0; c < 40; c++) printf "%.3f ", 4 * rand() - 2 }
    for (t = 0; t < 120; t++) printf " %d", t % 10 >"alignments"
    print "]"; print "" >"alignments" } }' >feats.txt
  for network in ${NETWORKS:-tdnnf-small xvector tdnn-lstm cnn-tdnn}; do
    bench --print-config="$network" | ours nnet-init - "$network"
    run=(nnet-compute --frame-subsampling-factor=3)
    [[ $network != xvector ]] || run=(nnet-xvector-compute)
    ours "${run[@]}" "$network" ark:feats.txt ark,t:cpu.txt
    for precision in fp32:80 tf32:35 bf16:20; do
      ours "${run[@]}" --use-gpu=yes --precision="${precision%:*}" "$network" ark:feats.txt ark,t:gpu.txt
      compare "$network in ${precision%:*}" "${precision#*:}" || status=1
    done
  done
  bench --print-config=tdnnf-small | ours nnet-init - start
  for gpu in cpu:no gpu:yes; do
    ours nnet-train --use-gpu="${gpu#*:}" --optimizer=sgd --learning-rate=1e-4 --num-epochs=2 \
      --target-type=alignment start ark:feats.txt ark:alignments trained
    ours nnet-compute --frame-subsampling-factor=3 trained ark:feats.txt "ark,t:${gpu%:*}.txt"
  done
  compare "tdnnf-small after training" 50 || status=1
  return "$status"
}

stage_tests() { ours "$build/tests/unit" --durations yes; }

stage_networks() {
  for precision in fp32 tf32 bf16; do bench --use-gpu=yes --precision="$precision" --only=networks; done
  bench --use-gpu=yes --only=training
}

stage_operators() { bench --use-gpu=yes --only=operators; }

stage_pytorch() {
  "${PYTHON:-python3}" -c 'import torch' || skip "PYTHON has no torch"
  "${PYTHON:-python3}" "$here/pytorch.py" --device=cuda
}

stage_sanitizer() {
  command -v compute-sanitizer || skip "no compute-sanitizer"
  for tool in memcheck racecheck; do
    ours compute-sanitizer --tool "$tool" --error-exitcode 1 "$build/tests/unit" '[kernels]'
  done
}

stage_conformance() {
  local cases=${CASES:-../shared/conformance}
  [[ -d $cases ]] || skip "no $cases"
  ours python3 -u "$cases/run" --gpu --verbose --bin "$build/bin" "$cases"/{real,operators,public,kaldi}
}

# `timeout` needs a program, so the script runs itself for each stage.
if [[ ${1:-} == --stage ]]; then
  "stage_$2"
  exit
fi

(($# > 0)) || set -- "${stages[@]}"
for request; do
  [[ " ${stages[*]} " == *" ${request%%=*} "* ]] ||
    { echo "gpu-check: no stage \"$request\"; there are ${stages[*]}" >&2 && exit 1; }
done
mkdir -p "${RESULTS:=$build/gpu-results}"
RESULTS=$(realpath "$RESULTS")
export RESULTS
failures=0
for request; do
  stage=${request%%=*} start=$SECONDS status=0
  [[ $request != *=* ]] || seconds[$stage]=${request#*=}
  timeout -k 5 "${seconds[$stage]}" "$here/gpu-check.sh" --build="$build" --stage "$stage" 2>&1 |
    tee "$RESULTS/$stage.log" || status=$?
  case $status in
    0) verdict=passed ;;
    "$skipped") verdict=skipped ;;
    124 | 137) verdict='ran out of time' failures=1 ;;
    *) verdict=FAILED failures=1 ;;
  esac
  echo "$stage: $verdict after $((SECONDS - start)) s" | tee -a "$RESULTS/summary"
done
exit $failures
