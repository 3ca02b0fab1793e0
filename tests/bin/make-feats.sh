le32() { printf '%b' "$(printf '\\x%02x' $(($1 & 255)) $(($1 >> 8 & 255)) $(($1 >> 16)) 0)"; }

# wav FILE SAMPLES FIRST: 16-bit mono at 8 kHz, whose bytes are the digits of FIRST, FIRST + 1, ...
wav() {
  seq "$3" $(($3 + $2)) >digits
  {
    printf RIFF && le32 $((36 + 2 * $2)) && printf 'WAVEfmt \20\0\0\0\1\0\1\0'
    le32 8000 && le32 16000 && printf '\2\0\20\0data' && le32 $((2 * $2))
    head -c $((2 * $2)) digits
  } >"$1"
}

corpus() {
  [[ -e $BUILD/bin/nnet-make-feats ]] || skip 'nnet-make-feats is not built'
  wav a.wav 4000 100 && wav b.wav 2000 5000 && wav c.wav 3000 70000
  printf 'a a.wav\nb cat b.wav |\nc c.wav\n' >wav.scp
  printf 'a x\nb x\nc y\n' >utt2spk
}

make_feats() { nnet-make-feats --sample-frequency=8000 "$@"; }

# moment POWER FILE: the mean of that power of the first column, over a text archive.
moment() { awk -v p="$1" '!/\[/ { s += $1 ^ p; n++ } END { printf "%.3f", s / n + 1e-4 }' "$2"; }

test_files_pipes_and_archives_agree() {
  corpus
  make_feats --write-num-frames=ark,t:lengths --write-utt2dur=ark,t:seconds scp:wav.scp ark:1.ark
  equal "$(xargs <lengths)" 'a 48 b 23 c 36'
  equal "$(xargs <seconds)" 'a 0.5 b 0.25 c 0.375'
  for key in a b c; do printf '%s ' $key && cat $key.wav; done | make_feats ark:- ark:2.ark
  cmp 1.ark 2.ark
  make_feats --srand=1 scp:wav.scp ark:3.ark
  [[ $(cksum <1.ark) != "$(cksum <3.ark)" ]]
}

test_segments_cut_recordings() {
  corpus
  printf 'b b 0 -1\r\nlate a 0.1 0.7\r\ntiny a 0 0.05\r\nfar a 0 9\r\nlost z 0 1\r\n' >segments
  make_feats --segments=segments --write-num-frames=ark,t:lengths scp:wav.scp ark:out 2>log
  equal "$(xargs <lengths)" 'b 23 late 38'
  contains '3 skipped' log
  make_feats --shard=2/3 scp:wav.scp ark:whole
  cmp -n "$(wc -c <whole)" whole out
  echo 'x a 0,1 0,3' >segments
  fails 'segments:1: .*"0,1"' make_feats --segments=segments scp:wav.scp ark:out
}

test_speakers_are_normalised_and_stay_in_one_shard() {
  corpus
  by_speaker=(--cmvn=speaker --norm-vars --utt2spk=ark:utt2spk)
  make_feats "${by_speaker[@]}" scp:- ark,t:all <wav.scp
  for i in 1 2; do make_feats "${by_speaker[@]}" --shard=$i/2 scp:wav.scp ark,t:part$i; done
  cat part1 part2 | cmp - all
  equal "$(moment 1 part1) $(moment 2 part1)" '0.000 1.000'
  make_feats --cmvn=utterance --norm-vars scp:wav.scp ark,t:alone
  equal "$(moment 1 alone) $(moment 2 alone)" '0.000 1.000'
  [[ $(sed -n 2p alone) != "$(sed -n 2p all)" ]]
}

test_bad_audio_is_named() {
  corpus
  fails 'utterance a: .*8000 Hz.* 16000' nnet-make-feats scp:wav.scp ark:out
  cp b.wav wide.wav && le32 16000 | dd of=wide.wav bs=1 seek=24 conv=notrunc status=none
  echo 'wide wide.wav' | cat - wav.scp | make_feats scp,p:- ark:out 2>log
  contains 'skipping wide: .*16000 Hz' log
  contains 'Done: 3 ' log
  nnet-make-feats --allow-upsample scp:wav.scp ark:out
  fails 'num-ceps needs --type=mfcc' make_feats --num-ceps=20 scp:wav.scp ark:out
  fails 'also an input' make_feats scp:wav.scp ark:c.wav
  wav c.wav 199 1
  make_feats scp:wav.scp ark:out 2>log
  contains 'warning: skipping c: .*too short' log
  truncate -s 1000 a.wav
  fails 'entry a: a.wav: .*cut short' make_feats scp:wav.scp ark:out
}
