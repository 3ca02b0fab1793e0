# shellcheck source=tests/bin/lib/acoustic.bash
source "$SOURCE/tests/bin/lib/acoustic.bash"
# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

hidden() {
  layer affine 'TdnnComponent input-dim=2 output-dim=8 time-offsets=-2,0,2' input
  layer relu 'RectifiedLinearComponent dim=8' affine
  layer norm 'BatchNormComponent dim=8' relu
  layer hidden 'GeneralDropoutComponent dim=8 dropout-proportion=0.1' norm
}

# classifier INPUT DIM
classifier() {
  layer scores "NaturalGradientAffineComponent input-dim=$2 output-dim=2" "$1"
  layer last 'LogSoftmaxComponent dim=2' scores
}

pooled_model() {
  { hidden && layer mean 'ReduceComponent op=mean dim=8 axes=time' hidden && classifier mean 8; } |
    init model 2 last
}

# learns TARGETS TYPE LOSS [FLAG...]: training takes the loss from above LOSS to below it.
learns() {
  local loss=(nnet-compute-prob "--target-type=$2")
  nnet-train --num-threads=1 --minibatch-size=8 --learning-rate=0.03 "--target-type=$2" "${@:4}" \
    model scp:feats.scp "ark:$1" final 2>log
  for file in model final; do "${loss[@]}" $file scp:feats.scp "ark:$1"; done | tee /dev/stderr |
    awk -v bar="$3" '/^loss/ { loss[++n] = $2 } END { exit !(loss[1] > bar && loss[2] < bar) }'
}

test_labels_are_learnt_through_reduce() {
  make_corpus 60 && pooled_model
  learns labels label 0.1 --valid-feats=scp:feats.scp --history=history.tsv
  equal "$(grep -c 'natural gradient' log)" 1
  equal "$(awk -F'\t' 'NF == 6 && $6 != "" { n++ } END { print n }' history.tsv)" 11
  [[ ! -e final.checkpoint ]]

  printf '%s\n' 'even 0' 'odd 1' >names
  sed 's/ 0$/ even/; s/ 1$/ odd/' labels >words
  near "$(nnet-compute-prob --confusion --label-table=names final scp:feats.scp ark:words | grep -v '^[tl]')" \
    'even 30 0 odd 0 30 accuracy: 100.0% (60/60)'
}

test_labels_are_learnt_through_statistics_pooling_with_sgd() {
  make_corpus 60
  {
    hidden
    layer sums 'StatisticsExtractionComponent input-dim=8' hidden
    layer pool 'StatisticsPoolingComponent input-dim=17 left-context=0 right-context=10000' sums
    classifier pool 16
  } | init model 2 last
  learns labels label 0.1 --optimizer=sgd --chunk-size=20 --random-crop
}

test_a_tdnnf_learns_alignments_and_posteriors() {
  make_corpus 60
  {
    hidden
    layer narrow 'TdnnComponent input-dim=8 output-dim=3 time-offsets=-1,0 use-bias=false orthonormal-constraint=-1' hidden
    layer wide 'TdnnComponent input-dim=3 output-dim=8 time-offsets=0,1 max-change=0.75 l2-regularize=0.01' narrow
    classifier 'Sum(Scale(0.66, hidden), wide)' 8
  } | init model 2 last
  learns alignments alignment 0.2 --chunk-size=10 --frame-subsampling-factor=3
  learns posteriors posterior 0.45
}

test_an_lstm_learns_alignments() {
  make_corpus 60
  {
    layer gates 'AffineComponent input-dim=6 output-dim=16' 'Append(input, IfDefined(Offset(m, -1)))'
    layer cell 'LstmNonlinearityComponent cell-dim=4' 'Append(gates, IfDefined(Offset(c, -1)))'
    echo 'dim-range-node name=c input-node=cell dim-offset=0 dim=4'
    echo 'dim-range-node name=m input-node=cell dim-offset=4 dim=4'
    classifier 'Offset(m, 1)' 4
  } | init model 2 last
  learns alignments alignment 0.3 --chunk-size=10 --extra-left-context=3
}

test_matrices_are_learnt_by_least_squares() {
  make_corpus 60
  layer a 'AffineComponent input-dim=2 output-dim=2' input | init model 2 'a objective=quadratic'
  learns matrices matrix 0.01 --chunk-size=7 --learning-rate=0.1
}

test_a_label_is_learnt_from_ivectors_alone() {
  make_corpus 20
  awk '{ print $1, "speaker" $2 }' labels >utt2spk
  printf 'speaker%s [ %s ]\n' 0 -1 1 1 >ivectors
  awk '{ print $1, "[", 2 * $2 - 1, "]" }' labels >online
  {
    echo 'input-node name=ivector dim=1'
    layer mean 'ReduceComponent op=mean dim=3 axes=time' 'Append(Scale(0, input), ReplaceIndex(ivector, t, 0))'
    classifier mean 3
  } | init model 2 last
  local given
  for given in '--ivectors=ark:ivectors --utt2spk=ark:utt2spk' '--online-ivectors=ark:online --online-ivector-period=50'; do
    read -ra flags <<<"$given"
    nnet-train --learning-rate=0.5 "${flags[@]}" model scp:feats.scp ark:labels final
    nnet-compute-prob "${flags[@]}" final scp:feats.scp ark:labels >score
    contains '20/20' score
  done
}

test_a_killed_run_resumes_to_the_same_bytes() {
  make_corpus 60 && pooled_model
  local train=(nnet-train --num-threads=1 --num-epochs=12 --minibatch-size=4 --checkpoint-steps=7 --resume
    --valid-feats=scp:feats.scp model scp:feats.scp ark:labels)
  "${train[@]}" --history=alone.tsv alone
  mkfifo blocked # Writing its history there holds the run up, so that it cannot end first.
  for _ in 1 2; do
    rm -f seen && touch seen
    "${train[@]}" --history=blocked killed &
    until [[ killed.checkpoint -nt seen ]]; do sleep 0.002; done
    kill -KILL $!
    wait $! || true
  done
  [[ ! -e killed ]]
  fails 'checkpoint of an earlier run' nnet-train model scp:feats.scp ark:labels killed
  fails 'another run: --srand was "0"' "${train[@]}" --srand=1 killed
  awk '{ print $1, 1 - $2 }' labels >swapped
  fails 'another run: hash-of-targets' "${train[@]/ark:labels/ark:swapped}" killed
  sed '2s/^[^ ]*/7/' feats.txt >changed.txt
  fails 'another run: hash-of-features' "${train[@]/#scp:feats.scp/ark:changed.txt}" killed
  nnet-init --srand=5 model.config other
  fails 'another run: hash-of-first-model' "${train[@]/#model/other}" killed
  "${train[@]}" --history=killed.tsv killed 2>log
  contains resuming log
  cmp alone killed
  cmp alone.tsv killed.tsv
}

test_bad_targets_are_named_and_the_old_model_stays() {
  make_corpus 10 && pooled_model
  echo good >final
  train() { nnet-train "${@:2}" model scp:feats.scp "ark:$1" final; }
  fails '"u003".*label 2 is out of range' train <(sed '4s/ 1$/ 2/' labels)
  fails '"u003".*label-table' train <(sed '4s/ 1$/ odd/' labels)
  fails '"u003" has no target' train <(sed 4d labels)
  fails '"u000".*lengths disagree' train alignments --target-type=alignment
  fails 'update [0-9]+ of .*lower --learning-rate' train labels --optimizer=sgd --learning-rate=1e20
  fails '"u000".*nan' nnet-train model 'ark:echo u000 [ nan 1 ] |' ark:labels final
  fails 'nowhere/final' nnet-train model scp:feats.scp ark:labels nowhere/final
  equal "$(<final)" good
  echo old >history
  fails 'No space' nnet-train --history=history --checkpoint= model scp:feats.scp ark:labels /dev/full
  equal "$(<history)" old
  train <(sed 4d labels) --skip-missing-targets
  classifier input 2 | init model 2 last
  fails 'does not pool' train labels
}

test_frame_targets_may_be_two_frames_off() {
  printf '%s\n' 'input-node name=input dim=2' 'output-node name=output input=input' | nnet-init - model
  echo 'u [ 1 0 ; 2 0 ; 0 4 ; 0 8 ]' >feats
  loss() { nnet-compute-prob --target-type=alignment model ark:feats "ark:echo u $* |" | sed 1q; }
  # The scores are raw, so the loss is that of their softmax: log(1 + exp(-1)) for the first frame.
  near "$(loss 0 1)" 'loss: 0.614669'
  near "$(loss 0 0 1 0 1 1)" 'loss: 2.11467'
  fails 'lengths disagree' loss 0
  fails 'lengths disagree' loss 0 0 0 0 0 0 0
}

test_a_key_that_comes_twice_and_a_huge_value_are_refused() {
  make_corpus 4 && pooled_model
  fails 'u001' nnet-train model scp:<(sed 2p feats.scp) ark:labels final
  fails 'u001' nnet-train model scp:feats.scp ark:<(sed 2p labels) final
  fails 'u001' nnet-train --target-type=alignment model scp:feats.scp ark:<(sed 2p alignments) final
  fails '"u000".*1e\+30, in frame 0' nnet-train model ark:<(sed '2s/^[^ ]*/1e30/' feats.txt) ark:labels final
  fails '"u000".*1e\+30' nnet-update-stats model ark:<(sed '2s/^[^ ]*/1e30/' feats.txt) final
  [[ ! -e final ]]
}

test_class_names_stay_text_in_a_spreadsheet() {
  make_corpus 4 && pooled_model
  printf '%s\n' '=1+1 0' '"a 1' >names
  sed 's/ 0$/ =1+1/; s/ 1$/ "a/' labels >words
  nnet-compute-prob --confusion --label-table=names model scp:feats.scp ark:words >table
  equal "$(head -n 1 table)" $'true\\chosen\t\'=1+1\t"""a"'
}

test_fine_tuning_keeps_the_rest_of_a_mdl() {
  make_corpus 10
  acoustic_model
  classifier input 2 | init model 2 last
  nnet-am-init --binary=false transitions model old.mdl
  nnet-train --target-type=alignment old.mdl scp:feats.scp ark:alignments new.mdl
  equal "$(sed '/<Nnet3>/q' new.mdl)" "$(sed '/<Nnet3>/q' old.mdl)"
  if cmp -s old.mdl new.mdl; then return 1; fi
}

test_an_utterance_without_frames_counts_as_wrong() {
  make_corpus 4 && pooled_model
  echo 'empty [ ]' >>feats.txt && echo 'empty 0' >>labels
  nnet-update-stats model scp:feats.scp model
  nnet-compute-prob model ark:feats.txt ark:labels >score
  contains '/5\)' score
}
