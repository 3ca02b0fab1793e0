#!/usr/bin/env bash
# Trains a TDNN-F to name the language of a telephone prompt. egs/README.md describes the options.
# Usage: run.sh [--corpus DIR] [--work DIR] [--stage N] [--last-stage N] [--nj N] [--cmd COMMAND]
#               [--train-opts FLAGS]

# shellcheck source=egs/common.sh
source "$(dirname "$0")/../common.sh"
corpus=/usr/share/asterisk/sounds
read_recipe_options corpus "$@"
corpus=$(realpath -m -- "$corpus")
enter_work

voices=(en_US_f_Allison es_MX_f_Allison fr_CA_f_June it_IT_m_Carlo ru_RU_f_IvrvoiceRU)
not_speech='^(silence/.*|beep|beeperr|.*-2tone|confbridge-(join|leave)|tt-monkeys)$'

# list_prompts VOICE: prints KEY LANGUAGE SET FILE. The set depends only on a prompt's name, so that no
# text is in training in one language and in the test in another.
list_prompts() {
  local language=${1%%_*} name sum set
  find "$corpus/$1/" -name '*.wav' -printf '%P\n' | sed 's/\.wav$//' | grep -Ev "$not_speech" |
    while read -r name; do
      sum=$(printf %s "$name" | cksum)
      case $((${sum% *} % 10)) in 0 | 5) set='test' ;; 1) set=valid ;; *) set=train ;; esac
      echo "$language-$name $language $set $corpus/$1/$name.wav"
    done
}

embeddings() {
  launch nnet-xvector-compute --output-node=embedding.affine --min-chunk-size=1 --num-threads=1 \
    --shard="$1/$nj" exp/final.raw scp:feats.scp "ark,scp:exp/embeddings.$1.ark,exp/embeddings.$1.scp"
}

if at_stage 0 "listing the prompts"; then
  for voice in "${voices[@]}"; do
    [[ -f $corpus/$voice/digits/1.wav ]] ||
      die "$corpus/$voice has no WAV files: install Debian's asterisk-core-sounds-${voice%%_*}-wav"
  done
  for voice in "${voices[@]}"; do list_prompts "$voice"; done | sort >prompts
  cut -d ' ' -f 1,2 prompts >labels
  cut -d ' ' -f 1,4- prompts >wav.scp
  number_classes "${voices[@]%%_*}" >classes.txt
fi

if at_stage 1 "computing features"; then
  make_feats
  cut -d ' ' -f 1,3 prompts | split_feats exp
fi

if at_stage 2 "training"; then train exp; fi

if at_stage 3 "writing each prompt's embedding to exp/embeddings.scp"; then
  in_shards embeddings
  merge_shards exp/embeddings
fi

if at_stage 4 "testing"; then score exp; fi
