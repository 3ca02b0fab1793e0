#!/usr/bin/env bash
# Trains a recogniser of strings of digits, by CTC. egs/README.md describes the options.
# Usage: run.sh [--corpus DIR] [--work DIR] [--stage N] [--last-stage N] [--nj N] [--cmd COMMAND]
#               [--train-opts FLAGS]

# shellcheck source=egs/common.sh
source "$(dirname "$0")/../common.sh"
corpus=
read_recipe_options corpus "$@"
[[ -z $corpus ]] || corpus=$(realpath -m -- "$corpus")
enter_work
tokens=(--label-table=classes.txt --frame-subsampling-factor=3)

if at_stage 0 "joining the recordings into strings"; then
  find_spoken_digits
  python3 "$recipe/join-digits.py" "$corpus"
  number_classes '<blank>' zero one two three four five six seven eight nine >classes.txt
fi

if at_stage 1 "computing features"; then make_feats; fi

if at_stage 2 "training"; then
  split_feats exp <sets
  train exp text
fi

if at_stage 3 "testing"; then
  launch nnet-transcribe "${tokens[@]}" exp/final.raw scp:exp/test.scp >exp/transcripts.txt
  launch nnet-compute-prob "${tokens[@]}" --target-type=ctc exp/final.raw scp:exp/test.scp ark:text >exp/result.txt
  sed 's/^loss/test &/; s/^error/test word &/' exp/result.txt
fi
