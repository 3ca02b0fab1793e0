# accuracy_is_at_least PERCENT TOTAL FILE: by the last line, which must have the recipes' form.
accuracy_is_at_least() {
  tail -n 1 "$3" >last
  contains "^test accuracy: [0-9]+\.[0-9]% \([0-9]+/$2\)$" last
  (($(tr -c '0-9\n' ' ' <last | awk '{ print $1 }') >= $1))
}

# archive DIM FRAMES...: prints a text archive with a matrix of each length.
archive() {
  printf '%s\n' "${@:2}" | awk -v dim="$1" '{
    printf "u%d [", NR
    for (i = 0; i < $1 * dim; i++) printf "%s%.3f", i % dim ? " " : "\n", sin(i * NR)
    print " ]"
  }'
}

# Two speakers "say" three digits, each a tone of its own pitch, at indices 0 and 1 (test),
# 5 (validation) and 10 to 13 (training).
tones() {
  [[ -e $BUILD/bin/nnet-make-feats ]] || skip 'nnet-make-feats is not built'
  mkdir 'my corpus'
  # 1600 samples of 16 bits at 8 kHz.
  local header='RIFF\244\14\0\0WAVEfmt \20\0\0\0\1\0\1\0\100\37\0\0\200\76\0\0\2\0\20\0data\200\14\0\0'
  for key in {0,1,2}_{ann,bob}_{0,1,5,10,11,12,13}; do
    # shellcheck disable=SC2059
    printf "$header" >"my corpus/$key.wav"
    echo "$key"
  done | LC_ALL=C awk -F _ '{
    file = "my corpus/" $0 ".wav"
    for (t = 0; t < 1600; t++) printf "\1%c", 64 + 50 * sin(t * (0.4 + 0.7 * $1 + $3 % 5 / 500)) >>file
    close(file)
  }'
}

digits() {
  "$SOURCE/egs/digits/run.sh" --corpus 'my corpus' \
    --train-opts '--num-epochs=4 --minibatch-size=8 --num-threads=1' "$@"
}

test_demo_learns_the_synthetic_digits() {
  "$SOURCE/egs/demo/run.sh" --work "it's here" >out
  accuracy_is_at_least 90 120 out
  nnet-info "it's here/final.raw" >info
  for type in BatchNorm Normalize SpatialBN Reduce Gather LengthsPad; do
    contains "type=${type}Component" info
  done
}

test_demo_runs_on_any_archive() {
  for dim in 1 2 13 40; do
    archive $dim 0 1 30 500 >'my feats'
    "$SOURCE/egs/demo/run.sh" --work=work 'my feats' >out
    contains "3 utterances, 531 frames of $dim features" out
    equal "$(grep -Ec '^( +-[0-9.e-]+){10} +\]$' work/output.txt)" 3
  done
}

test_demo_names_a_bad_archive() {
  fails 'cannot read the archive absent' "$SOURCE/egs/demo/run.sh" --work work absent
  archive 3 0 >empty
  fails 'empty holds no frames' "$SOURCE/egs/demo/run.sh" --work work empty
  echo 'u1 [ 1 2' >short
  fails 'short.*u1' "$SOURCE/egs/demo/run.sh" --work work short
}

test_digits_gives_one_model_however_its_jobs_run() {
  tones
  digits --work 'my "work"' --nj 2 --cmd 'env --debug' >out
  accuracy_is_at_least 100 12 out
  contains 'shard=2/2' 'my "work"/log/features.2.log'
  if command -v gnuplot; then contains validation 'my "work"/exp/learning-curve.svg'; fi
  digits --work alone --last-stage 1
  [[ ! -e alone/exp ]]
  digits --work alone --stage 2
  cmp alone/exp/final.raw 'my "work"/exp/final.raw'
}

test_digits_leaves_each_speaker_out() {
  tones
  digits --work work --leave-one-speaker-out >out
  accuracy_is_at_least 100 42 out
  equal "$(cut -d _ -f 2 work/exp-ann/{train,valid}.scp | sort -u)" bob
}

test_digit_strings_ends_with_a_word_error_rate() {
  needs python3
  tones
  "$SOURCE/egs/digit-strings/run.sh" --corpus 'my corpus' --work 'my work' \
    --train-opts '--num-epochs=30 --minibatch-size=4 --num-threads=1' >out
  contains '^test word error rate: [0-9]?[0-9]\.[0-9]+% \([0-9]+/24\)$' out
  contains '^ann-[0-9]+ (zero|one|two)' 'my work/exp/transcripts.txt'
}

test_recipes_name_what_is_wrong() {
  fails 'install .*dataset-fashion-mnist' "$SOURCE/egs/fashion-mnist/run.sh" --work work --corpus .
  fails 'install .*asterisk-core-sounds-en-wav' "$SOURCE/egs/lid/run.sh" --work work --corpus .
  fails 'no file named DIGIT_SPEAKER_INDEX.wav' digits --work work --corpus .
  fails 'unknown option --jobs' digits --work work --jobs 2
  fails 'nj must be' digits --work work --nj 0
  tones
  truncate -s 100 'my corpus/0_ann_0.wav'
  fails '0_ann_0.wav.*features.1.log' digits --work work --nj 2
}

test_digits_clones_its_corpus() {
  needs git
  # Git is sent to a local stand-in for the corpus's home, and may go nowhere else.
  export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.$PWD/home.insteadOf"
  export GIT_CONFIG_VALUE_0=https://github.com/Jakobovski/free-spoken-digit-dataset
  fails 'cannot clone .*--corpus DIR' "$SOURCE/egs/digits/run.sh" --work work
  mkdir -p home/recordings && touch home/recordings/7_ann_0.wav
  git -C home init -q && git -C home add .
  git -C home -c user.name=test -c user.email=test commit -qm 'Add a recording'
  "$SOURCE/egs/digits/run.sh" --work work --last-stage 0
  equal "$(cat work/labels)" '7_ann_0 7'
}
