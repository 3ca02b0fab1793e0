# shellcheck shell=bash
# What the recipes share. A recipe's own options are the variables that it names to read_options.

set -euo pipefail
export LC_ALL=C

recipe=$(dirname "$(realpath "$0")")
build=$(realpath -m "$recipe/../../build")
work=$build/egs/${recipe##*/}
stage=0
last_stage=9
nj=1
cmd=
train_opts=

die() {
  echo "$0: $*" >&2
  exit 1
}

# read_options 'VARIABLE...' ARGUMENT...: sets some_name from --some-name VALUE or --some-name=VALUE,
# or to true from --some-name if it was false. What is not an option goes to the array `operands`.
read_options() {
  local known=" $1 " flag name
  shift
  operands=()
  while (($# > 0)); do
    flag=${1%%=*} name=${flag#--} name=${name//-/_}
    if [[ $1 == --help || $1 == -h ]]; then
      sed -n '2,/^$/s/^# \?//p' "$0" && exit
    elif [[ $1 != -* ]]; then
      operands+=("$1")
    elif [[ $known != *" $name "* ]]; then
      die "unknown option $flag; see --help"
    elif [[ $1 == *=* ]]; then
      printf -v "$name" %s "${1#*=}"
    elif [[ ${!name} == false ]]; then
      printf -v "$name" true
    else
      (($# > 1)) || die "$flag needs a value"
      printf -v "$name" %s "$2" && shift
    fi
    shift
  done
}

# read_recipe_options 'VARIABLE...' ARGUMENT...: the same, with the options of every staged recipe.
read_recipe_options() {
  read_options "work stage last_stage nj cmd train_opts $1" "${@:2}"
  ((${#operands[@]} == 0)) || die "unexpected argument ${operands[0]}; see --help"
  [[ $stage =~ ^[0-9]$ && $last_stage =~ ^[0-9]$ ]] || die "a stage is a number from 0 to 9"
  [[ $nj =~ ^[1-9][0-9]*$ ]] || die "--nj must be a whole number above 0, not '$nj'"
  read -ra launcher <<<"$cmd"
  read -ra train_flags <<<"$train_opts"
}

# Moves to the work folder, so that the tools see only short, relative names. They are those beside
# the nnetkit on PATH, else the build's, and go first on PATH since Kaldi has tools of their names.
enter_work() {
  local program
  program=$(PATH=$PATH:$build/bin command -v nnetkit) || die "nnetkit is not built: run make"
  PATH=$(dirname "$(realpath "$program")"):$PATH
  mkdir -p -- "$work/log"
  work=$(realpath -- "$work")
  cd "$work"
}

# at_stage N TITLE: true if that stage is to run.
at_stage() {
  (($1 <= last_stage)) || exit 0
  (($1 >= stage)) && echo "Stage $1: $2"
}

# launch COMMAND...: runs it under --cmd.
launch() { "${launcher[@]}" "$@"; }

# in_shards FUNCTION: runs FUNCTION I for I = 1 to --nj, all at once, each with a log.
in_shards() {
  local i pids=() failed=
  for ((i = 1; i <= nj; i++)); do
    (trap - INT && "$1" "$i") 2>"log/$1.$i.log" & # A background job would ignore Ctrl-C.
    pids[i]=$!
  done
  for i in "${!pids[@]}"; do wait "${pids[i]}" || failed=log/$1.$i.log; done
  [[ -z $failed ]] || die "$(tail -n 1 "$failed") (see $work/$failed)"
}

# merge_shards NAME: NAME.scp from NAME.1.scp, NAME.2.scp, ..., in an order that ignores --nj.
merge_shards() { seq -f "$1.%.0f.scp" "$nj" | xargs cat | sort >"$1.scp"; }

features() {
  launch nnet-make-feats --config="$recipe/conf/feats.conf" --shard="$1/$nj" \
    scp:wav.scp "ark,scp:feats.$1.ark,feats.$1.scp"
}

# make_feats: feats.scp from wav.scp.
make_feats() {
  command -v nnet-make-feats >/dev/null ||
    die "nnet-make-feats is not built: it needs Debian's libsndfile1-dev and libkissfft-dev"
  in_shards features
  merge_shards feats
}

# split_feats DIR: DIR/train.scp, valid.scp and test.scp, from feats.scp and lines of KEY SET.
split_feats() {
  local set
  mkdir -p "$1"
  : | tee "$1"/{train,valid,test}.scp
  awk -v dir="$1" 'NR == FNR { set[$1] = $2; next }
    $1 in set { print >(dir "/" set[$1] ".scp") }' - feats.scp
  for set in train valid test; do
    [[ -s $1/$set.scp ]] || die "no utterance of the corpus falls in the $set set"
  done
}

# train DIR [TARGETS]: DIR/final.raw, from DIR/train.scp, classes.txt, and labels or that file.
train() {
  nnet-init "$recipe/conf/network.xconfig" "$1/0.raw"
  launch nnet-train --config="$recipe/conf/train.conf" --label-table=classes.txt \
    --valid-feats="scp:$1/valid.scp" --history="$1/history.tsv" "${train_flags[@]}" \
    "$1/0.raw" "scp:$1/train.scp" "ark:${2-labels}" "$1/final.raw"
  if command -v gnuplot >/dev/null; then (cd "$1" && gnuplot "$recipe/../learning-curve.gp"); fi
}

# score DIR: prints the confusion matrix, loss and accuracy of DIR/final.raw on DIR/test.scp.
score() {
  launch nnet-compute-prob --confusion --label-table=classes.txt \
    "$1/final.raw" "scp:$1/test.scp" ark:labels >"$1/result.txt"
  sed -E 's/^(loss|accuracy):/test &/' "$1/result.txt"
}

# find_spoken_digits: unless `corpus` is set, clones the Free Spoken Digit Dataset and sets it.
find_spoken_digits() {
  local home=https://github.com/Jakobovski/free-spoken-digit-dataset
  if [[ -z $corpus ]]; then
    corpus=$work/download
    [[ -d $corpus ]] || git clone --quiet --depth 1 $home "$corpus" ||
      die "cannot clone $home; give a copy of it with --corpus DIR"
  fi
  [[ -d $corpus ]] || die "--corpus $corpus is not a folder"
}

# number_classes NAME...: prints a symbol table.
number_classes() { printf '%s\n' "$@" | awk '{ print $1, NR - 1 }'; }
