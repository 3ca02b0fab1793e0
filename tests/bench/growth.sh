#!/usr/bin/env bash
# Usage: growth.sh BUILD-DIR [PATTERN]
# Each tool's CPU time and peak memory, on one thread, for a usual input and for ten times that, by
# length and by count. Fails if time grows over 20 times, which leaves room for the caches, or
# memory over 11 times. PATTERN chooses rows. It needs GNU time.
set -euo pipefail

source=$(realpath "$(dirname "$0")/../..")
PATH=$(realpath "$1")/bin:$PATH
pattern=${2:-.}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

# shellcheck source=tests/bin/lib/acoustic.bash
source "$source/tests/bin/lib/acoustic.bash"
acoustic_model

# network NAME LAYER...: takes 20 columns, and gives two.
network() {
  printf '%s\n' 'input name=input dim=20' "${@:2}" 'output-layer name=output dim=2' >"$1.xconfig"
  nnet-init "$1.xconfig" "$1"
}

tdnn='relu-batchnorm-layer name=a dim=64 input=Append(-1,0,1)'
network tdnn "$tdnn" "${tdnn/=a/=b}"
network lstm 'fast-lstmp-layer name=a cell-dim=64 delay=-1'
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

speech count-1 300 200 && speech count-10 3000 200
speech length-1 1 60000 && speech length-10 1 600000
model layers-1 500 8 && model layers-10 5000 8
model width-1 1 4000 && model width-10 1 40000

status=0
# measure KIND COMMAND...
measure() {
  [[ ${*:2} =~ $pattern ]] && command -v "$2" >/dev/null || return 0
  for times in 1 10; do
    (cd "$1-$times" && command time -f '%U %S %M' -o ../cost-$times "${@:2}" >/dev/null 2>../log) ||
      { cat log && return 1; }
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
