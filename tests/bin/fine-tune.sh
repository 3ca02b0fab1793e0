# nnet-fine-tune, on the toy model and a speaker whose O is too low for it.

# shellcheck source=tests/bin/lib/tones.bash
source "$SOURCE/tests/bin/lib/tones.bash"

VOICE='400 800 1400 1800 3200'
# The toy has one layer, which must move much further than a real model's.
FAR=(--learning-rate=0.06 --minibatch-size=2)

# The folders model and speech, with eight sentences; and new.wav, which is not among them.
speaker() {
  [[ -e $BUILD/bin/nnet-fine-tune ]] || skip 'nnet-fine-tune is not built'
  cp -r "$SOURCE/tests/speech/toy" model
  mkdir speech
  local key=0 sounds words
  while read -r sounds words; do
    say "$sounds" speech/$((++key)).wav
    echo "$key $words" >>speech/text
  done <<'END'
.OU.AE. blue red
.EIO.UA. green go
.IAU.OU. stop blue
.UA.EIO.OU. go green blue
.OU.EIO. blue green
.AE.IAU. red stop
.EIO.AE. green red
.OU.UA.IAU. blue go stop
END
  say ..EIO.OU.IAU.. new.wav
}

fingerprint() { (cd "$1" && find . -type f -exec cksum {} + | sort -k3); }

test_the_manuals_commands_run() {
  speaker
  mv model vosk-model-small-en-us && mv speech my-speech
  cp new.wav test.wav
  awk '/^```/ { inside = /sh$/; next } inside' "$SOURCE/docs/fine-tuning.md" >commands
  bash -e commands >out
  contains '^held out 1 sentence, of 9 characters' out
  contains 'stop$' out
}

test_a_new_speaker_is_learnt_and_only_the_network_changes() {
  speaker
  mv model/am/final.mdl first.mdl && ln -s ../../first.mdl model/am/final.mdl
  mv model/graph graph && ln -s ../graph model/graph
  cp first.mdl kept.mdl
  [[ $(nnet-recognize model new.wav) != 'green blue stop' ]]
  nnetkit fine-tune "${FAR[@]}" model speech tuned/ >out
  contains '^held out 1 sentence, of 9 characters: [1-9][0-9.]*% errors before, and 0.0% after$' out
  equal "$(nnet-recognize tuned new.wav)" 'green blue stop'
  VOICE='' say ..EIO.OU.IAU.. old.wav
  equal "$(nnet-recognize tuned old.wav)" 'green blue stop'
  cmp first.mdl kept.mdl
  equal "$(diff -rq model tuned | cut -d' ' -f2)" model/am/final.mdl
  equal "$(find tuned* -type l -o -name '*partial*')" ''
}

test_typed_text_and_a_list_give_the_same_model() {
  speaker
  nnet-fine-tune --num-threads=1 model speech plain
  mkdir typed
  { printf '\xef\xbb\xbf' && sed 's/ blue/ Blue,/; s/ go/\tGO/; s/$/.\r/' speech/text; } >typed/text
  printf '\r\nlost red\r\nodd purple\r\nblank\r\n' >>typed/text
  for key in {1..8}; do printf '%s speech/%s.wav\r\n' "$key" "$key"; done >typed/wav.scp
  printf '%s new.wav\r\n' odd blank unlisted >>typed/wav.scp
  nnet-fine-tune --num-threads=2 model typed other 2>log
  cmp plain/am/final.mdl other/am/final.mdl
  contains '"lost": it has no recording' log
  contains '"odd": the model lacks the word "purple"' log
  contains '"blank": its transcript has no words' log
  contains '"unlisted": typed/text has no line' log
}

test_text_may_name_files_and_an_empty_recording_is_left_out() {
  speaker
  nnet-fine-tune model speech plain
  sed -i 's/ /.wav /' speech/text
  say '' speech/9.wav && echo '9 go' >>speech/text
  nnet-fine-tune model speech named 2>log
  cmp plain/am/final.mdl named/am/final.mdl
  equal "$(grep skipping log)" 'warning: skipping "9": it lasts only 0.00 s'
}

test_a_run_that_is_stopped_leaves_no_draft() {
  speaker
  # Judging the draft reads this pipe for the second time, and so waits.
  mkfifo extra
  nnet-fine-tune --extra-words=extra model speech tuned &
  echo 'teal = blue green' >extra
  until compgen -G 'tuned.partial-*/draft/am/final.mdl'; do
    kill -0 $!
    sleep 0.1
  done
  kill $!
  wait $! || equal $? 143
  equal "$(find . -name 'tuned*')" ''
}

test_a_model_that_is_worse_is_not_written() {
  speaker
  # The fifth sentence is held out, and is right. The others swap red and go.
  VOICE='' say .AE.UA. speech/5.wav
  sed -i 's/red/GO/; s/go/red/; s/^5 .*/5 red go/' speech/text
  fails '0.0% errors before, and [1-9].* after; so tuned is not written' \
    nnet-fine-tune --learning-rate=30 --minibatch-size=2 --first-model-share=0 model speech tuned
  equal "$(find . -name 'tuned*')" ''
}

test_no_folder_is_harmed() {
  speaker
  before=$(fingerprint model)
  mkdir full empty && touch full/mine
  ln -s model link
  for taken in full model link/ speech new.wav; do
    fails 'exists already' nnet-fine-tune model speech $taken
  done
  fails 'inside the model' nnet-fine-tune model speech link/graph/tuned
  fails 'cannot create no/tuned' nnet-fine-tune model speech no/tuned
  head -c 3000 new.wav >speech/9.wav && echo '9 go' >>speech/text
  fails '9.wav: the audio is cut short' nnet-fine-tune model speech empty
  rm speech/9.wav
  nnet-fine-tune model speech empty
  equal "$(fingerprint model)" "$before"
  equal "$(ls full)" mine
  [[ -s empty/am/final.mdl ]]
}

test_a_long_recording_is_cut_at_its_pauses() {
  speaker
  mkdir long
  say "$(printf '..OU.EIO..UA.AE.IAU.%.0s' {1..10})" long/talk.wav
  echo "talk $(printf 'blue green go red stop %.0s' {1..10})" >long/text
  nnet-fine-tune "${FAR[@]}" --held-out-share=0.3 model long tuned >out
  contains '^held out 2 sentences' out
  equal "$(nnet-recognize tuned new.wav)" 'green blue stop'
}

test_other_graphs_and_extra_words_serve_too() {
  speaker
  echo 'teal = blue green' >extra
  sed -i 's/^4 .*/4 go green blue/; s/^5 .*/5 teal/' speech/text
  say .OUEIO. speech/5.wav
  nnet-fine-tune --extra-words=extra --held-out-share=0 model speech untested >out 2>log
  contains untested out
  equal "$(grep -c skipping log)" 0

  rm model/graph/{HCLr,Gr}.fst
  cp "$SOURCE"/tests/speech/toy-parts/{HCLG.fst,words.txt} model/graph
  fails 'has no align_lexicon.int' nnet-fine-tune model speech tuned
  cp "$SOURCE"/tests/speech/toy-parts/{tree,align_lexicon.int} model/graph
  nnet-fine-tune "${FAR[@]}" model speech tuned
  equal "$(nnet-recognize tuned new.wav)" 'green blue stop'
}

test_data_that_cannot_be_used_is_explained() {
  speaker
  mkdir data
  fails 'new.wav is not a folder' nnet-fine-tune model new.wav tuned
  fails 'data/text' nnet-fine-tune model data tuned
  echo 'new purple' >data/text
  fails 'no wav.scp, and no recordings' nnet-fine-tune model data tuned
  cp new.wav data
  fails 'no recording with a transcript' nnet-fine-tune model data tuned
  echo 'new green blue stop' >data/text
  fails 'too few to hold any out' nnet-fine-tune model data tuned
  touch data/segments
  fails 'segments cannot be used' nnet-fine-tune model data tuned
}
