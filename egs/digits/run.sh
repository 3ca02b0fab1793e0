#!/usr/bin/env bash
# Trains a TDNN to tell spoken digits apart. egs/README.md describes the options.
# Usage: run.sh [--corpus DIR] [--leave-one-speaker-out] [--work DIR] [--stage N] [--last-stage N]
#               [--nj N] [--cmd COMMAND] [--train-opts FLAGS]

# shellcheck source=egs/common.sh
source "$(dirname "$0")/../common.sh"
corpus=
leave_one_speaker_out=false
read_recipe_options 'corpus leave_one_speaker_out' "$@"
[[ -z $corpus ]] || corpus=$(realpath -m -- "$corpus")
enter_work

# split_digits DIR [SPEAKER]: a key is DIGIT_SPEAKER_INDEX. The test set is that speaker, or else the
# corpus's own, indices 0 to 4. Indices 5 to 9 of the rest are for validation.
split_digits() {
  cut -d ' ' -f 1 labels | awk -F _ -v speaker="${2-}" '{
    tested = speaker == "" ? $3 < 5 : $2 == speaker
    print $0, (tested ? "test" : $3 >= 5 && $3 < 10 ? "valid" : "train")
  }' | split_feats "$1"
}

speakers() { cut -d _ -f 2 labels | sort -u; }

if at_stage 0 "listing the recordings"; then
  find_spoken_digits
  find -L "$corpus" -regex '.*/[0-9]_[A-Za-z0-9-]+_[0-9]+\.wav' -printf '%f %p\n' |
    sed 's/\.wav / /' | sort >wav.scp
  [[ -s wav.scp ]] || die "$corpus holds no file named DIGIT_SPEAKER_INDEX.wav"
  awk '{ print $1, substr($1, 1, 1) }' wav.scp >labels
  number_classes {0..9} >classes.txt
fi

if at_stage 1 "computing features"; then make_feats; fi

if [[ $leave_one_speaker_out != true ]]; then
  if at_stage 2 "training"; then
    split_digits exp
    train exp
  fi
  if at_stage 3 "testing"; then score exp; fi
  exit
fi

if at_stage 2 "training without each speaker in turn"; then
  for speaker in $(speakers); do
    split_digits "exp-$speaker" "$speaker"
    train "exp-$speaker"
  done
fi

if at_stage 3 "testing each model on the speaker that it never heard"; then
  for speaker in $(speakers); do
    score "exp-$speaker" | sed -n "s/^test accuracy/$speaker/p"
  done >speakers.txt
  awk -F '[(/)]' '{ print; right += $2; all += $3 }
    END { printf "test accuracy: %.1f%% (%d/%d)\n", 100 * right / all, right, all }' speakers.txt
fi
