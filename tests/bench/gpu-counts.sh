#!/usr/bin/env bash
# Usage: gpu-counts.sh BUILD-DIR [PATTERN]
# Counts what the tools ask of a GPU in their steady state, on the stand-in, which here computes
# nothing. Each figure is the difference of a long run and a short one, for one batch or step.
# Allocations and frees are all those in the third quarter of the long run, by when each
# worker has filled its store of plans.
# PATTERN chooses rows, and VERBOSE=1 lists their kernels.
set -euo pipefail

build=$(realpath "$1") pattern=${2:-.}
# Features hold this value, so computing stops once a tool has passed its check of the GPU.
export PATH=$build/stand-in/bin:$PATH STAND_IN_STOP=12345
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT

awk 'BEGIN { print "["; for (t = 0; t < 1500; t++) { for (c = 1; c < 40; c++) printf "%.2f ", rand()
  print 12345 } print "]" }' | nnet-copy-feats - frames.mat

# utterances COUNT LEAST MOST: feats.scp and alignments, of lengths in that range.
utterances() {
  awk -v count="$1" -v least="$2" -v most="$3" 'BEGIN { srand(1); for (u = 0; u < count; u++) {
    frames = least + int(rand() * (most - least + 1))
    printf "u%d frames.mat[0:%d]\n", u, frames - 1 >"feats.scp"
    printf "u%d", u; for (t = 0; t < frames; t += 3) printf " %d", t % 100; print "" } }' >alignments
}

# count LABEL FUNCTION ARGUMENT...: the function's first argument is how many units of work to do.
count() {
  [[ $1 =~ $pattern ]] || return 0
  rm -f short long
  STAND_IN_LOG=short "$2" 16 "${@:3}" 2>log || { cat log && return 1; }
  STAND_IN_LOG=long "$2" 80 "${@:3}" 2>log || { cat log && return 1; }
  awk -v label="$1" -v verbose="${VERBOSE:-}" -v lines="$(wc -l <long)" '
    { share = (FILENAME == "long" ? 1 : -1) / 64; calls[$1] += share; mb[$1] += share * $2 / 1e6 }
    FILENAME == "long" && FNR > lines / 2 && FNR < lines * 0.75 { late[$1]++ }
    $1 == "launch" { kernels[$3] += share }
    END { printf "%-28s %8.0f %8.2f %8.1f %8.1f %8d %8d\n", label, calls["launch"] + calls["copy"],
            mb["upload"], mb["download"], calls["wait"], late["allocate"], late["free"]
          if (verbose) for (k in kernels) if (kernels[k] > 0) printf "  %-26s %8.0f\n", k, kernels[k] }
  ' short long
}

# A batch is 49 utterances of about 1000 frames.
compute() {
  utterances $((49 * $1)) 900 1100
  nnet-compute --use-gpu=yes --num-threads=3 --frame-subsampling-factor=3 "${@:2}" scp:feats.scp \
    ark:/dev/null
}

# A step is 128 chunks of about 150 frames, whose features are 3.1 MB.
train() {
  utterances $((128 * $1)) 140 160
  nnet-train --use-gpu=yes --num-epochs=1 --minibatch-size=128 --chunk-size=0 --checkpoint= \
    --frame-subsampling-factor=3 --target-type=alignment "${@:2}" scp:feats.scp ark:alignments /dev/null
}

# chain STEPS SEQUENCES FRAMES: lattice-free MMI, with one affine layer and five pdfs.
chain() {
  awk -v count="$2" -v frames="$3" 'BEGIN {
    printf "<Nnet3ChainEg> <NumInputs> 1 <NnetIo> input <I1V> %d", count * frames
    for (n = 0; n < count; n++) for (t = 0; t < frames; t++) printf " <I1> %d %d 0", n, t
    print " ["; for (row = 0; row < count * frames; row++) print 12345
    printf "] </NnetIo> <NumOutputs> 1 <NnetChainSup> output <I1V> %d", count * frames
    for (t = 0; t < frames; t++) for (n = 0; n < count; n++) printf " <I1> %d %d 0", n, t
    printf " <Supervision> <Weight> 1 <NumSequences> %d <FramesPerSeq> %d", count, frames
    printf " <LabelDim> 5 <End2End> T <Fsts> "
    for (n = 0; n < count; n++) print "\n0 0 1 1\n0 1 2 2\n1 1 3 3\n1\n"
    print "</Fsts> </Supervision> </NnetChainSup> </Nnet3ChainEg>" }' >example
  seq -f 'e%g example' "$1" | nnet-chain-train --use-gpu=yes affine den.fst scp:- /dev/null
}

seq 5 | awk '{ print 0, 0, $1, $1, 1.6 } END { print 0 }' >den.fst
printf '%s\n' 'input name=input dim=1' 'output-layer name=output dim=5 include-log-softmax=false' |
  nnet-init - affine
for network in tdnnf-small cnn-tdnn; do
  "$build/stand-in/tests/bench" --print-config=$network | nnet-init - $network
done
printf '%-28s %8s %8s %8s %8s %8s %8s\n' '' launches 'MB up' 'MB down' waits allocs frees
count 'tdnnf-small, a batch' compute tdnnf-small
count 'cnn-tdnn, a batch' compute cnn-tdnn
count 'tdnnf-small, a step of Adam' train tdnnf-small
count 'MMI, 16 x 50 frames' chain 16 50
count 'MMI, 128 x 150 frames' chain 128 150
