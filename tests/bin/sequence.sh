# shellcheck source=tests/bin/lib/transcripts.bash
source "$SOURCE/tests/bin/lib/transcripts.bash"

# component MODEL NAME: prints it, as text.
component() {
  nnet-copy --binary=false "$1" - |
    awk -v name="$2" '$1 == "<ComponentName>" { is_it = $2 == name } is_it'
}

# changed MODEL MODEL NAME...: prints the names of the components that differ.
changed() {
  local name
  for name in "${@:3}"; do
    [[ $(component "$1" "$name") == "$(component "$2" "$name")" ]] || echo "$name"
  done | xargs
}

# example KEY WEIGHT VALUE: three frames of that value, whose pdfs are 0, then either, then 1.
example() {
  local times='<I1V> 3 <I1> 0 0 0 <I1> 0 1 0 <I1> 0 2 0'
  cat <<END
$1 <Nnet3ChainEg> <NumInputs> 1 <NnetIo> input $times [ $3 0
0 0
0 0 ] </NnetIo> <NumOutputs> 1 <NnetChainSup> output $times
<Supervision> <Weight> $2 <NumSequences> 1 <FramesPerSeq> 3 <LabelDim> 2 <End2End> F
0 1 1 1 0.693147
1 2 1 1 0.693147
1 2 2 2 0.693147
2 3 2 2 0.693147
3

</Supervision> </NnetChainSup> </Nnet3ChainEg>
END
}

test_a_step_on_examples_is_the_rate_times_the_summed_gradient() {
  even_denominator
  echo '[ 0 0 0 ; 0 0 0 ]' >zeros
  layer a 'AffineComponent matrix=zeros learning-rate=0.1' input | init 0.raw 2 a
  { example bad 1 nan && example good 2 4; } >cegs
  nnet-chain-train --leaky-hmm-coefficient=0 0.raw den.fst ark:cegs 1.raw 2>log
  contains '2 minibatches, of which 1 were skipped' log
  # The first frame's posteriors differ by 1/2; the rate is 0.1, the weight 2 and the feature 4.
  near "$(nnet-compute 1.raw 'ark:echo u [ 1 0 ] |' ark,t:-)" 'u [ 0.4 -0.4 ]'
  # Two of the eight paths are allowed: log(1/4) / 3.
  example good 2 4 | nnet-chain-compute-prob --leaky-hmm-coefficient=0 0.raw den.fst ark:- 2>log
  contains "Overall log-probability for 'output' is -0.4620.* 6 frames" log
  fails 'lwf-scale.*not supported' nnet-chain-train --lwf-scale=1 0.raw den.fst ark:cegs 1.raw
  fails 'cegs.*entry bad.*label 2' nnet-chain-train 0.raw den.fst 'ark:sed s/Dim\>.2/Dim\>\ 1/ cegs |' 1.raw
}

test_the_loss_of_a_graph_is_its_share_of_all_paths() {
  acoustic_model && even_denominator
  printf '%s [ 0 0 ; 0 0 ; 0 0 ]\n' one two >feats
  { graph one 1 && graph two 2; } >graphs
  local score=(nnet-compute-prob --target-type=graph --leaky-hmm-coefficient=0)
  near "$("${score[@]}" --den-fst=den.fst final.mdl ark:feats ark:graphs 2>log)" 'loss: 0.462098'
  contains '"two": it is too short for its words, which need 4' log
  fails 'needs --den-fst' "${score[@]}" final.mdl ark:feats ark:graphs
  fails 'needs a .mdl' "${score[@]}" --den-fst=den.fst 0.raw ark:feats ark:graphs
  sed -i 's/ 4 0$/ 9 0/' graphs
  fails '"one".*transition-id.* 9' "${score[@]}" --den-fst=den.fst final.mdl ark:feats ark:graphs
}

test_graphs_are_learnt_by_each_optimiser() {
  chain_model && strings_of_words
  local flags
  for flags in --learning-rate=0.05 '--optimizer=natural --learning-rate=0.02'; do
    # shellcheck disable=SC2086
    nnet-train "${graph_flags[@]}" $flags --minibatch-size=4 --valid-feats=ark:feats \
      --history=history 0.mdl ark:feats ark:graphs 1.mdl
    awk -F '\t' 'NR == 2 { first = $3 } END { exit !($5 < first / 2 && $4 $6 == "") }' history ||
      { cat history && return 1; }
    equal "$(changed 0.mdl 1.mdl output-xent.affine)" output-xent.affine
  done
}

test_a_run_on_graphs_with_natural_gradient_resumes_to_the_same_bytes() {
  chain_model && strings_of_words
  local train=(nnet-train "${graph_flags[@]}" --optimizer=natural --num-epochs=4 --minibatch-size=4
    '--dropout-schedule=0,0.3,0' --resume 0.mdl ark:feats ark:graphs)
  "${train[@]}" alone
  # The history is first written just after the first epoch's checkpoint.
  fails 'exit 1' "${train[@]}" --history='| cat >/dev/null; exit 1' stopped
  fails 'another run: --xent-regularize' "${train[@]}" --xent-regularize=0.2 stopped
  cp den.fst old.fst && sed -i '1s/0.693147/0.8/' den.fst
  fails 'another run: hash-of-targets' "${train[@]}" stopped
  mv old.fst den.fst
  "${train[@]}" stopped 2>log
  equal "$(grep -o '^epoch .' log | xargs)" 'epoch 2 epoch 3 epoch 4'
  cmp alone stopped
}

test_frozen_components_stay_as_they_are() {
  chain_model && strings_of_words
  local names=(hidden.affine hidden.batchnorm output.affine)
  tune() { nnet-train "${graph_flags[@]}" --fine-tune --num-epochs=2 "$@" 1.mdl ark:feats ark:graphs 2.mdl; }
  nnet-train "${graph_flags[@]}" --num-epochs=2 0.mdl ark:feats ark:graphs 1.mdl
  tune --freeze='hid*' --freeze-stats=false
  equal "$(changed 1.mdl 2.mdl "${names[@]}")" output.affine
  tune --freeze-stats --freeze='output.*,*xent*'
  equal "$(changed 1.mdl 2.mdl "${names[@]}")" hidden.affine
  tune --freeze-stats=false
  equal "$(changed 1.mdl 2.mdl "${names[@]}")" "${names[*]}"
  tune --first-model-share=0 && mv 2.mdl whole.mdl
  tune --first-model-share=0.25
  scores() { nnet-compute --ivectors=ark:ivectors "$1" 'ark:echo u00 [ 1 1 ] |' ark,t:-; }
  nnet-average --weights=1:3 1.mdl whole.mdl mean.raw
  near "$(scores 2.mdl)" "$(scores mean.raw)"
  fails '"hiden.affine" matches no component' tune --freeze=hiden.affine
  fails 'no trainable parameter' tune --freeze='*'
  fails 'chunk-size cannot act' tune --chunk-size=50
}

test_ctc_learns_to_transcribe() {
  strings_of_words
  printf '%s\n' 'input name=input dim=2' 'relu-layer name=hidden dim=16 input=Append(-3,0,3)' \
    'output-layer name=scores dim=3' 'output name=output input=hidden' | nnet-init - 0.raw
  local flags=(--label-table=tokens --frame-subsampling-factor=3 --output-node=scores)
  nnet-train "${flags[@]}" --target-type=ctc --learning-rate=0.05 --minibatch-size=2 --num-epochs=20 \
    0.raw ark:feats ark:text 1.raw
  nnet-transcribe "${flags[@]}" 1.raw ark:feats | diff - text
  score() { nnet-compute-prob "${flags[@]}" --target-type=ctc 1.raw ark:feats "ark:$1"; }
  # As a Windows editor saves it, with one word more, and one utterance without words.
  { printf '\xef\xbb\xbf' && sed '1s/ .*//; 2s/$/ yes/; s/$/\r/' text; } >edited
  equal "$(score edited | tail -n 1)" 'error rate: 4.17% (2/48)'
  equal "$(score <(sed '1s/$/ no no no no/' text) 2>log | tail -n 1)" 'error rate: 7.69% (4/52)'
  contains '"u00" counts in the error rate' log
  fails '"u02".*"maybe"' score <(sed '3s/$/ maybe/' text)
  fails '"u02".*blank' score <(sed '3s/$/ <blank>/' text)
  fails '"u02" has two' score <(sed 3p text)
}

test_alignments_of_transition_ids_train_a_mdl_and_set_its_priors() {
  acoustic_model && make_corpus 40
  printf '%s\n' 'input name=input dim=2' 'output-layer name=output dim=2' | nnet-init - 0.raw
  nnet-am-init transitions 0.raw 0.mdl
  nnet-compute --use-priors 0.mdl scp:feats.scp ark:/dev/null 2>log
  contains 'priors' log
  sed -E 's/ 1\b/ 3/g; s/ 0\b/ 2/g' alignments >ids
  fails 'holds pdfs, unless' nnet-train --target-type=alignment 0.mdl scp:feats.scp ark:ids from-ids.mdl
  nnet-train --target-type=transition-ids --learning-rate=0.1 0.mdl scp:feats.scp ark:ids from-ids.mdl
  nnet-train --target-type=alignment --learning-rate=0.1 0.mdl scp:feats.scp ark:alignments from-pdfs.mdl
  cmp from-ids.mdl from-pdfs.mdl
  near "$(nnet-am-copy --binary=false from-ids.mdl - | sed -n 's/.*<Priors>//p')" \
    "$(nnet-compute --apply-exp from-ids.mdl scp:feats.scp ark,t:- |
      awk '!/\[/ { a += $1; b += $2; n++ } END { print "[", a / n, b / n, "]" }')"
}

test_ctc_takes_raw_scores_and_a_blank_of_any_number() {
  init 0.raw 3 input </dev/null
  printf '%s\n' 'a 0' 'b 1' '<blk> 2' >tokens
  echo 'u [ 9 0 0 ; 0 0 9 ; 9 0 0 ; 0 9 0 ]' >feats
  equal "$(nnet-transcribe --label-table=tokens 0.raw ark:feats)" 'u a a b'
  equal "$(nnet-transcribe --label-table=tokens --blank=b 0.raw ark:feats)" 'u a <blk> a'
  sed '/^b/d' tokens >short
  fails 'no name for the number 1' nnet-transcribe --label-table=short 0.raw ark:feats
  # Of two even frames, three of the nine paths spell "a": log(3) / 2 for each frame.
  near "$(nnet-compute-prob --target-type=ctc --label-table=tokens 0.raw \
    'ark:echo "u [ 5 5 5 ; 5 5 5 ]" |' 'ark:echo u a |' | sed 1q)" 'loss: 0.549306'
  layer s 'SoftmaxComponent dim=3' input | init 1.raw 3 s
  fails 'use a LogSoftmax' nnet-compute-prob --target-type=ctc 1.raw ark:feats 'ark:echo u 1 |'
  acoustic_model
  fails 'outputs are pdfs' nnet-transcribe final.mdl ark:feats
}

test_a_graphs_loss_counts_the_priors_and_reads_any_text_of_the_denominator() {
  acoustic_model && even_denominator
  graph u 1 >graphs
  loss() { nnet-compute-prob --target-type=graph "--den-fst=$1" "$2" "ark:echo 'u [ $3 ; $3 ]' |" ark:graphs; }
  echo '[ 1 3 ]' | nnet-am-adjust-priors final.mdl - priors.mdl
  near "$(loss den.fst priors.mdl '0 0')" "$(loss den.fst final.mdl '1.386294 0.287682')"
  printf '%s\n' '0 0 1 1 2' '0 0 2 2 0' 0 >full
  printf '%s\r\n' '0 0 1 2' '' '0 0 2' 0 >acceptor
  equal "$(loss acceptor final.mdl '1 0')" "$(loss full final.mdl '1 0')"
}

test_a_chain_model_is_subsampled_by_default() {
  acoustic_model && even_denominator
  cat >transitions <<'END'
<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 </State> </TopologyEntry> </Topology>
<Tuples> 1 1 0 0 1 </Tuples> <LogProbs> [ 0 -0.7 -0.7 ] </LogProbs> </TransitionModel>
END
  nnet-am-init transitions 0.raw chain.mdl
  printf '%s\n' 'a ' '0 1 2 0' '1 1 1 0' 1 '' >graphs
  loss() { nnet-compute-prob --target-type=graph --den-fst=den.fst --skip-missing-targets "$@" chain.mdl ark:feats ark:graphs; }
  equal "$(loss)" "$(loss --frame-subsampling-factor=3)"
  [[ $(loss) != "$(loss --frame-subsampling-factor=1)" ]]
}

test_chain_training_limits_the_times_of_derivatives_and_keeps_a_mdl() {
  acoustic_model && even_denominator
  echo '[ 0 0 0 ; 0 0 0 ]' >zeros
  layer a 'AffineComponent matrix=zeros learning-rate=0.1' input | init 0.raw 2 a
  example good 2 4 >cegs
  bias() {
    nnet-chain-train --leaky-hmm-coefficient=0 "$@" 0.raw den.fst ark:cegs - |
      nnet-compute - 'ark:echo u [ 0 0 ] |' ark,t:-
  }
  # The first frame asks for pdf 0 and the last for pdf 1, by 1/2 each, times the rate and weight.
  near "$(bias --optimization.min-deriv-time=1)" 'u [ -0.1 0.1 ]'
  near "$(bias --optimization.max-deriv-time=1)" 'u [ 0.1 -0.1 ]'
  near "$(bias --optimization.max-deriv-time-relative=-1)" 'u [ 0.1 -0.1 ]'
  nnet-am-init transitions 0.raw 0.mdl
  nnet-am-copy --learning-rate=0 0.mdl 0.mdl
  cp 0.mdl before
  nnet-chain-train 0.mdl den.fst ark:cegs 0.mdl
  cmp before 0.mdl
  sed -i 2d den.fst
  fails 'pdf 1, which the denominator lacks' nnet-chain-train 0.raw den.fst ark:cegs 1.raw
}

test_a_mdl_keeps_its_frozen_statistics_and_an_output_for_each_pdf() {
  chain_model
  nnet-am-copy --batchnorm-test-mode 0.mdl - | nnet-am-copy --binary=false - text
  contains '<BatchNormComponent>.*<TestMode> T' text
  init wide.raw 3 input </dev/null
  fails '3 outputs.*2 pdfs' nnet-am-init transitions wide.raw 1.mdl
  fails '3 outputs.*2 pdfs' nnet-am-copy --set-raw-nnet=wide.raw 0.mdl 1.mdl
  fails 'would be lost' nnet-am-copy --raw 0.mdl 0.mdl
}
