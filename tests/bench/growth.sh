#!/usr/bin/env bash
# Usage: growth.sh BUILD-DIR [PATTERN]
# Each tool's CPU time and peak memory, on one thread, for a usual input and for ten times that, by
# length and by count. Fails if time grows over 20 times, which leaves room for the caches, or
# memory over 11 times. PATTERN chooses rows. It needs GNU time.
set -euo pipefail

SOURCE=$(realpath "$(dirname "$0")/../..")
PATH=$(realpath "$1")/bin:$PATH
pattern=${2:-.}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

# shellcheck source=tests/bin/lib/transcripts.bash
source "$SOURCE/tests/bin/lib/transcripts.bash"
acoustic_model && even_denominator
printf '%s\n' '<blank> 0' 'yes 1' >tokens
# In place of Kaldi's decoder and aligner, which are not ours to measure: they only read the scores.
for decoder in latgen-faster-mapped align-compiled-mapped; do
  # shellcheck disable=SC2016
  printf '#!/bin/bash\nscores=${*: -2:1}; cat "${scores#*:}" >/dev/null\n' >$decoder
  chmod +x $decoder
done
PATH=$PATH:$PWD

# network NAME LAYER...: takes 20 columns, and gives two.
network() {
  printf '%s\n' 'input name=input dim=20' "${@:2}" 'output-layer name=output dim=2' >"$1.xconfig"
  nnet-init "$1.xconfig" "$1"
}

tdnn='relu-batchnorm-layer name=a dim=64 input=Append(-1,0,1)'
network tdnn "$tdnn" "${tdnn/=a/=b}"
nnet-am-init transitions tdnn tdnn.mdl
network lstm 'fast-lstmp-layer name=a cell-dim=64 delay=-1'
printf '%s\n' 'input name=input dim=2' 'output-layer name=output dim=2' | nnet-init - affine
network pooling "$tdnn" 'reduce-layer name=b op=mean+stddev'

# speech FOLDER UTTERANCES FRAMES: audio, features in several forms, and targets.
speech() (
  mkdir "$1" && cd "$1"
  awk -v count="$2" -v frames="$3" 'BEGIN {
    for (r = 0; r < 97; r++) for (c = 0; c < 20; c++) rows[r] = rows[r] " " int(9 * rand())
    for (u = 0; u < count; u++) {
      key = sprintf("u%06d", u)
      print key, "["; print key, "[" >"derivs"; printf "%s", key >"alignments"
      for (t = 0; t < frames; t++) {
        print rows[(u + t) % 97]; print 1, 2 >"derivs"; printf " %d", t % 2 >"alignments"
      }
      print "]"; print "]" >"derivs"; print "" >"alignments"
      print key, u % 2 >"labels"; print key, "audio.wav" >"wav.scp"
      for (t = 0; t < frames; t += 100) printf "%s-%d %s %d %d\n", key, t, key, t / 100, t / 100 + 1 >"segments"
    } }' | nnet-copy-feats ark:- ark,scp:feats.ark,feats.scp 2>/dev/null
  cut -d ' ' -f 1 labels | tee keys | sed 's/$/ yes yes/' >text
  graph '' 1 | tail -n +2 >fst && sed 's/$/ fst/' keys >graphs.scp
  awk -v frames="$3" 'function times() {
      printf " <I1V> %d", frames; for (t = 0; t < frames; t++) printf " <I1> 0 %d 0", t }
    BEGIN { printf "<Nnet3ChainEg> <NumInputs> 1 <NnetIo> input"; times()
      print " ["; for (t = 0; t < frames; t++) print t % 3, 1
      printf "] </NnetIo> <NumOutputs> 1 <NnetChainSup> output"; times()
      print " <Supervision> <Weight> 1 <NumSequences> 1 <FramesPerSeq>", frames, "<LabelDim> 2 <End2End> F"
      print "0 0 1 1\n0 1 2 2\n1 1 2 2\n1\n\n</Supervision> </NnetChainSup> </Nnet3ChainEg>" }' >example
  sed 's/$/ example/' keys >examples.scp
  gzip -1 -k feats.ark && sed 's/feats.ark/&.gz/' feats.scp >gzipped.scp
  awk -v frames="$3" '{ for (t = 0; t < frames; t += 50) printf "%s-%d %s[%d:%d]\n", $1, t, $2, t, t + 49 }' \
    feats.scp >ranges.scp
  printf 'RIFF\0\0\0\0WAVEfmt \20\0\0\0\1\0\1\0\200\076\0\0\0\175\0\0\2\0\20\0data\0\0\0\0' >audio.wav
  head -c $((320 * $3)) /dev/urandom >>audio.wav
)

# model FOLDER LAYERS WIDTH
model() (
  mkdir "$1" && cd "$1"
  mapfile -t layers < <(seq -f "relu-layer name=a%.0f dim=$3" "$2")
  network raw "${layers[@]}" 'relu-layer name=last dim=500'
  nnet-am-init ../transitions raw mdl
  echo '[ 1 2 ]' >counts
  echo "u [ $(seq -s ' ' 20) ]" >feats
)

speech count-1 150 200 && speech count-10 1500 200
speech length-1 1 30000 && speech length-10 1 300000
model layers-1 500 8 && model layers-10 5000 8
model width-1 1 4000 && model width-10 1 40000

status=0
# measure KIND COMMAND...
measure() {
  [[ $* =~ $pattern ]] && command -v "$2" >/dev/null || return 0
  for times in 1 10; do
    (cd "$1-$times" && command time -f '%U %S %M' -o ../cost-$times "${@:2}" >/dev/null 2>../log) ||
      { cat log && status=1 && return; }
  done
  paste cost-1 cost-10 | awk -v row="$(printf '%-7s' "$1") ${*:2}" '{
    short = $1 + $2; long = $4 + $5
    bad = long > 20 * (short + 0.01) || $6 > 11 * $3
    gsub(/ --num-threads=1| [^ ]*\/dev\/null|\.\.\//, "", row)
    printf "%6.2f %6.2f %6.0f %6.0f  %s%s\n", short, long, $3 / 1024, $6 / 1024, row, bad ? ": GROWS TOO FAST" : ""
    exit bad }' || status=1
}

printf '%6s %6s %6s %6s  %s\n' s 's, x10' MB 'MB,x10' 'by, and command'
one=--num-threads=1 nowhere=ark:/dev/null
frames=("$one" --target-type=alignment)
for by in count length; do
  measure $by nnet-make-feats scp:wav.scp $nowhere
  measure $by nnet-make-feats --segments=segments scp:wav.scp $nowhere
  measure $by nnet-make-feats --type=mfcc --cmvn=sliding scp:wav.scp $nowhere
  measure $by nnet-copy-feats --compress scp:feats.scp $nowhere
  measure $by nnet-copy-feats scp:ranges.scp $nowhere
  measure $by nnet-compute $one ../tdnn scp:feats.scp $nowhere
  measure $by nnet-compute $one ../lstm scp:feats.scp $nowhere
  measure $by nnet-compute-batch $one ../tdnn scp:feats.scp $nowhere
  measure $by nnet-xvector-compute $one ../pooling scp:feats.scp $nowhere
  measure $by nnet-update-stats $one ../tdnn scp:feats.scp /dev/null
  measure $by nnet-backprop $one ../tdnn scp:feats.scp ark:derivs $nowhere
  measure $by nnet-compute-prob "${frames[@]}" ../tdnn scp:gzipped.scp ark:alignments
  measure $by nnet-train "${frames[@]}" --num-epochs=1 ../tdnn scp:feats.scp ark:alignments /dev/null
  measure $by nnet-train $one --num-epochs=1 ../pooling scp:feats.scp ark:labels /dev/null
  measure $by nnet-train $one --num-epochs=1 --target-type=ctc --label-table=../tokens ../tdnn scp:feats.scp ark:text /dev/null
  measure $by nnet-train $one --num-epochs=1 --target-type=graph --den-fst=../den.fst ../tdnn.mdl scp:feats.scp scp:graphs.scp /dev/null
  measure $by nnet-train-mpi "${frames[@]}" --num-epochs=1 ../tdnn scp:feats.scp ark:alignments /dev/null
  measure $by nnet-transcribe $one --label-table=../tokens ../tdnn scp:feats.scp
  measure $by nnet-chain-train $one ../affine ../den.fst scp:examples.scp /dev/null
  measure $by nnet-chain-compute-prob $one ../affine ../den.fst scp:examples.scp
  measure $by nnet-latgen-faster $one ../tdnn.mdl ../den.fst scp:feats.scp $nowhere
  measure $by nnet-align-compiled $one ../tdnn.mdl scp:graphs.scp scp:feats.scp $nowhere
done
for by in layers width; do
  measure $by nnet-init raw.xconfig /dev/null
  measure $by nnet-info raw
  measure $by nnet-copy --binary=false --edits=remove-orphans raw /dev/null
  measure $by nnet-average raw raw /dev/null
  measure $by nnet-compute $one raw ark:feats $nowhere
  measure $by nnet-export-onnx raw /dev/null
  measure $by nnet-am-init ../transitions raw /dev/null
  measure $by nnet-am-info mdl
  measure $by nnet-am-copy mdl /dev/null
  measure $by nnet-am-adjust-priors mdl counts /dev/null
done
exit $status
