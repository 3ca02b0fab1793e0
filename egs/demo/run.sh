#!/usr/bin/env bash
# Trains a small network on synthetic spoken digits, and tests it on voices that it never heard.
# Given a feature archive, it makes the same network for that width, and runs it, untrained, on that.
# Usage: run.sh [--work DIR] [ARCHIVE]

# shellcheck source=egs/common.sh
source "$(dirname "$0")/../common.sh"
read_options work "$@"
((${#operands[@]} <= 1)) || die "give at most one feature archive; see --help"
archive=${operands[0]-$recipe/data/synthetic-digits.ark}
archive=${archive#ark:}
[[ -f $archive && -r $archive ]] || die "cannot read the archive $archive"
archive=$(realpath -s -- "$archive")
enter_work

# quietly TOOL ARGUMENT...: keeps its messages in a log, and shows the last if it fails.
quietly() { "$@" 2>"log/$1.log" || die "$(tail -n 1 "log/$1.log")"; }

say() { printf '%-10s%s\n' "$1" "${*:2}"; }

# describe_matrices: of a text archive, prints the matrices that have rows, their rows and columns.
describe_matrices() {
  awk '$NF == "[" { matrices++ }
    !/\[/ { rows++; columns = NF - ($NF == "]") }
    END { print matrices + 0, rows + 0, columns + 0 }'
}

make_network() {
  quietly nnet-copy-feats "ark:$archive" ark,t:- | describe_matrices >sizes
  read -r utterances frames dim <sizes
  ((frames > 0)) || die "$archive holds no frames"
  say Data "$1: $utterances utterances, $frames frames of $dim features"
  "$recipe/conf/print-config.sh" "$dim" >network.xconfig
  quietly nnet-init network.xconfig 0.raw
  say Network "$(nnet-info 0.raw | sed -n 's/^num-parameters: //p') parameters;" \
    "BatchNorm, LengthsPad, Gather, SpatialBN, Reduce, Normalize"
}

run_on_archive() {
  make_network "${archive##*/}"
  quietly nnet-update-stats 0.raw "ark:$archive" untrained.raw
  say Stats "BatchNorm and SpatialBN now hold this data's means and variances"
  quietly nnet-compute untrained.raw "ark:$archive" ark,t:output.txt
  read -r utterances _ classes < <(describe_matrices <output.txt)
  say Output "$classes log-probabilities for each of $utterances utterances, in $work/output.txt"
  say Note "the weights are random, since an archive has no labels; docs/tutorial.md trains on yours"
}

voices_in() { cut -d ' ' -f 1 "$1" | cut -d _ -f 2 | sort -u | wc -l; }

train_on_digits() {
  make_network "synthetic digits, spoken by espeak-ng"
  quietly nnet-copy-feats "ark:$archive" ark,scp:feats.ark,feats.scp
  awk '{ print $1, substr($1, 1, 1) }' feats.scp >labels
  # Of each six voices, one is for the test and one for validation.
  cut -d ' ' -f 1 labels | awk -F _ '!($2 in voice) { voice[$2] = voices++ % 6 }
    { print $0, voice[$2] == 0 ? "test" : voice[$2] == 3 ? "valid" : "train" }' | split_feats .

  say Training "on $(voices_in train.scp) voices, with $(voices_in valid.scp) more for validation"
  quietly nnet-train --config="$recipe/conf/train.conf" --valid-feats=scp:valid.scp \
    --history=history.tsv 0.raw scp:train.scp ark:labels final.raw
  awk 'NR == 2 || NR % 5 == 1 && NR > 1 {
    printf "%10sepoch %2d: loss %.3f, validation accuracy %.1f%%\n", "", $1, $3, 100 * $6 }' history.tsv
  say Model "$work/final.raw"

  say Testing "on $(voices_in test.scp) synthetic voices that it did not train on"
  quietly nnet-compute-prob final.raw scp:test.scp ark:labels | sed -n 's/^accuracy/test &/p'
}

if ((${#operands[@]} == 1)); then run_on_archive; else train_on_digits; fi
