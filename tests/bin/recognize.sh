# nnet-recognize, nnet-align and nnet-extract-ivectors, on the toy model, whose phones are tones.

# shellcheck source=tests/bin/lib/tones.bash
source "$SOURCE/tests/bin/lib/tones.bash"

toy() {
  [[ -e $BUILD/bin/nnet-recognize ]] || skip 'nnet-recognize is not built'
  cp -r "$SOURCE/tests/speech/toy" model
  say ..UA.AE.........IU.OU.. a.wav
  say .EIO. 'b c.wav'
}

test_each_format_holds_the_words_as_text() {
  toy
  equal "$(nnetkit recognize model a.wav)" 'go read <b&w> blue'
  equal "$(nnet-recognize model 'b c.wav' a.wav | head -n 1)" 'b_c green'
  nnet-recognize --format=ctm model a.wav >ctm
  contains '^a 1 0.24 0.24 go (1\.0|0\.99)' ctm
  nnet-recognize --format=json --alternatives=2 model a.wav >json
  contains '"word": "<b&w>", "start": 1.920' json
  contains '"alternatives": .*"text": "go red"' json
  nnet-recognize --format=srt model a.wav >srt
  equal "$(sed -n '5p;7p' srt | xargs)" '2 &lt;b&w&gt; blue'
  contains '^00:00:00,240 --> 00:00:00,840$' srt
  nnet-recognize --format=vtt model a.wav >vtt
  equal "$(sed -n '1p;9p' vtt | xargs)" 'WEBVTT &lt;b&amp;w&gt; blue'
  fails 'holds one recording' nnet-recognize --format=srt model a.wav a.wav
  fails 'needs --format=json' nnet-recognize --alternatives=2 model a.wav
  fails 'needs --grammar' nnet-recognize --strict-grammar model a.wav
}

test_a_bad_recording_does_not_lose_the_others() {
  toy
  head -c 3000 a.wav >cut.wav
  printf '\xef\xbb\xbfa a.wav\r\ncut cut.wav\r\nlost no.wav\r\nb cat b*.wav |\r\n' >wav.scp
  fails 'cut.wav: the audio is cut short' nnet-recognize model scp:wav.scp >text
  contains '2 of 4 recordings failed' stderr
  equal "$(cut -d' ' -f1,2 text | xargs)" 'a go b green'
  nnet-recognize model scp,p:wav.scp | cmp - text
  equal "$(nnet-recognize --shard=1/3 model scp:wav.scp | cut -d' ' -f1 | xargs)" 'a b'
  mkdir unpacked && mv model unpacked
  fails 'give unpacked/model' nnet-recognize unpacked a.wav
}

test_live_words_come_before_the_audio_ends() {
  toy
  mkfifo audio words
  for header in raw wav; do
    flags=()
    [[ $header == wav ]] || flags=(--raw-rate=8000)
    nnet-recognize "${flags[@]}" model - <audio >words &
    exec 3>audio 4<words
    [[ $header == raw ]] || wav_header $((0x7fffffff - 36)) >&3
    tones .UA.AE.......... >&3
    read -rt 60 line <&4
    equal "$line" 'go read'
    tones OU. >&3
    exec 3>&-
    equal "$(cat <&4)" blue
    wait $!
  done
}

test_a_long_file_is_read_in_blocks_and_its_times_do_not_drift() {
  toy
  tones .EIO...... >piece
  { wav_header $((100 * 19200)) && for _ in {1..100}; do cat piece; done; } >long.wav
  nnet-recognize --format=ctm model long.wav >ctm
  equal "$(grep -c green ctm)" 100
  contains '^long 1 118.92 0.36 green' ctm
  # shellcheck disable=SC2002 # A pipe is read whole, which is the other way.
  cat long.wav | nnet-recognize --format=ctm model - | sed 's/^stdin/long/' | cmp - ctm
  truncate -s 1500000 long.wav
  fails 'cut short' nnet-recognize model long.wav
}

test_flags_override_the_folder_and_rnnlm_is_named_once() {
  toy
  mkdir model/rnnlm
  tail -c +45 a.wav >raw
  equal "$(nnet-recognize --raw-rate=8000 model - <raw 2>log | wc -l)" 2
  contains "Done: 1 utterance, $(($(wc -c <raw) / 160)) frames" log
  equal "$(grep -c rnnlm log)" 1
  equal "$(nnet-recognize --raw-rate=8000 --endpoint.rule2.min-trailing-silence=9 \
    --endpoint.rule3.min-trailing-silence=9 model - <raw | wc -l)" 1
  echo '--extra-words=touch ran |' >>model/conf/model.conf
  fails 'model.conf.*unknown flag' nnet-recognize model a.wav
  [[ ! -e ran ]]
}

test_alignments_are_written_in_each_format() {
  toy
  printf 'Go, "read"\r\n<b&w> BLUE!\r\n' >typed
  equal "$(nnet-align model a.wav typed | cut -d' ' -f3,5 | xargs)" '0.24 go 0.60 read 1.92 <b&w> 2.28 blue'
  equal "$(nnet-align --phones model a.wav typed | cut -d' ' -f5 | xargs)" 'U A A E I U O U'
  nnet-align --format=json --phones model a.wav typed >json
  contains '"typed": "\\"read\\"", "phones": \[\{"phone": "A"' json
  nnet-align --format=textgrid --phones model a.wav typed >grid
  contains '^ +text = """read"""$' grid
  equal "$(grep -c 'xmax = 2.760000' grid)" 5
  nnet-align --format=srt model a.wav typed >srt
  contains '^Go, "read"$' srt

  printf 'a a.wav\nb b c.wav\n' >wav.scp
  printf 'a purple\nb green\n' >text
  equal "$(nnet-align model scp:wav.scp text 2>log | cut -d' ' -f1,5)" 'b green'
  contains 'skipping a.*"purple"' log
  printf 'a purple\n' >text
  fails 'every utterance' nnet-align model scp:wav.scp text
  fails 'cannot act here' nnet-align --beam=5 model a.wav typed
  echo >blank
  fails 'blank is empty' nnet-align model a.wav blank
}

test_a_word_processors_spaces_part_words() {
  toy
  printf 'go\xc2\xa0read\xe3\x80\x80<b&w> blue\xe2\x80\xaf!\n' >typed
  equal "$(nnet-align model a.wav typed | cut -d' ' -f5 | xargs)" 'go read <b&w> blue'
  equal "$(nnet-recognize --grammar=typed model a.wav)" 'go read <b&w> blue'
}

test_ivectors_carry_over_a_speakers_utterances() {
  toy
  printf 'a a.wav\nb a.wav\n' >wav.scp
  nnet-make-feats --config=model/conf/fbank.conf --dither=0 scp:wav.scp ark:feats
  flags=(--lda-matrix=final.mat --global-cmvn-stats=global_cmvn.stats --splice-config=splice.conf
    --diag-ubm=final.dubm --ivector-extractor=final.ie)
  cp model/ivector/* .
  printf 'x a\ny b\n' | nnet-extract-ivectors "${flags[@]}" ark:- ark:feats ark,t:apart
  printf 'x a b\n' | "$(nnetkit kaldi-path)/ivector-extract-online2" "${flags[@]}" ark:- ark:feats ark,t:together
  equal "$(wc -l <apart)" $((2 * (1 + 28)))
  equal "$(sed -n 2,29p apart)" "$(sed -n 31,58p apart)"
  equal "$(head -n 29 together)" "$(head -n 29 apart)"
  [[ $(sed -n 31p together) != "$(sed -n 31p apart)" ]]
}
