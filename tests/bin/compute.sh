# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

doubler() {
  echo '[ 2 1 ]' >weights
  layer a 'AffineComponent matrix=weights' input | init model 1 'Append(a, Offset(input, 1))'
  printf '%s\n' 'one [ 1 ; 2 ; 3 ]' 'empty [ ]' 'two [ 5 ]' >feats
}

test_compute_keeps_order_and_skips_empty_utterances() {
  doubler
  near "$(nnet-compute model ark:feats ark,t:- 2>log)" 'one [ 3 2 5 3 7 3 ] two [ 11 5 ]'
  contains 'empty' log
  contains '2 utterances.*4 frames.*frames/s' log
  near "$(nnetkit compute --output-node=a --frame-subsampling-factor=2 --acoustic-scale=2 model ark:feats ark,t:-)" \
    'one [ 6 14 ] two [ 22 ]'
  near "$(nnet-compute --shard=3/3 model ark:feats ark,t:-)" 'two [ 11 5 ]'
}

test_compute_names_its_faults_and_keeps_what_came_before() {
  doubler
  fails '"wide".* 2.* 1' nnet-compute model 'ark:echo wide [ 1 2 ] |' ark:out
  fails 'no node named "b"' nnet-compute --output-node=b model ark:feats ark:out
  fails 'needs a .mdl' nnet-compute --use-priors model ark:feats ark:out
  fails 'frames-per-chunk' nnet-compute --frames-per-chunk=0 model ark:feats ark:out
  echo 'cut [ 1' >>feats
  fails 'entry "?cut' nnet-compute model ark:feats ark,t:- >out
  contains '^two' out
}

test_threads_do_not_change_the_output() {
  make_corpus 400
  layer a 'TdnnComponent input-dim=2 output-dim=3 time-offsets=-1,1' input | init model 2 a
  for threads in 1 3; do nnet-compute --num-threads=$threads model scp:feats.scp ark:$threads.ark; done
  cmp 1.ark 3.ark
}

test_ivectors_are_found_by_utterance_or_speaker() {
  doubler
  echo 'input-node name=ivector dim=1' | init model 1 'Sum(input, ReplaceIndex(ivector, t, 0))'
  fails 'needs i-vectors' nnet-compute model ark:feats ark:out
  near "$(nnet-compute --ivectors='ark:echo two [ 10 ] |' model ark:feats ark,t:- 2>log)" 'two [ 15 ]'
  contains 'one.*no i-vector' log
  printf '%s\n' 'one s' 'two s' >utt2spk
  near "$(nnet-compute --ivectors='ark:echo s [ 10 ] |' --utt2spk=ark:utt2spk model ark:feats ark,t:-)" \
    'one [ 11 12 13 ] two [ 15 ]'
  fails 'online-ivector-period' nnet-compute --online-ivectors=ark:feats model ark:feats ark:out
}

test_xvector_compute_writes_vectors() {
  doubler
  layer mean 'ReduceComponent op=mean dim=1 axes=time' input | init model 1 mean
  near "$(nnet-xvector-compute --min-chunk-size=1 model ark:feats ark,t:-)" 'one [ 2 ] two [ 5 ]'
  near "$(nnet-xvector-compute --min-chunk-size=2 --pad-input=false model ark:feats ark,t:-)" 'one [ 2 ]'
}

test_copy_and_average_change_parameters() {
  doubler
  nnet-copy --binary=false --scale=3 model triple
  nnet-average --weights=3:1 model triple model
  near "$(nnet-compute --output-node=a --shard=3/3 model ark:feats ark,t:-)" 'two [ 16.5 ]'
  layer a 'TanhComponent dim=1' input | init other 1 a
  fails 'other: component "a".*TanhComponent' nnet-average model other out
  fails 'weights' nnet-average --weights=1 model model out
}

test_update_stats_whitens_the_data() {
  doubler
  layer norm 'BatchNormComponent dim=1 epsilon=1e-9 test-mode=true' input | init model 1 norm
  nnet-compute model ark:feats ark:out 2>log
  contains '"norm".*nnet-update-stats' log
  echo 'a [ 9998 ; 10002 ]' >far
  nnet-update-stats model ark:far model
  near "$(nnet-compute model ark:far ark,t:-)" 'a [ -1 1 ]'
  contains 'count=2, test-mode=true' <(nnet-info model)
}

test_backprop_writes_all_derivatives() {
  doubler
  printf '%s\n' 'one [ 1 0 ; 0 1 ; 1 1 ]' 'empty [ ]' 'two [ 1 1 ]' >derivs
  near "$(nnet-backprop --param-deriv=ark,t:params model ark:feats ark:derivs ark,t:-)" \
    'one [ 2 0 4 ] empty [ ] two [ 3 ]'
  near "$(<params)" 'a [ 9 3 ]'
  fails '"one".*3 x 1.*3 x 2' nnet-backprop model ark:feats ark:feats ark:out
}

test_a_config_with_a_cycle_is_refused_and_nothing_is_written() {
  layer a 'TanhComponent dim=1' 'Sum(input, a)' | fails 'model.config.*"a".*cycle' init model 1 a
  [[ ! -e model ]]
}

test_graphviz_reads_the_graph() {
  needs dot
  doubler
  contains '<title>input&#45;&gt;a' <(nnet-info --dot model | dot -Tsvg)
}
