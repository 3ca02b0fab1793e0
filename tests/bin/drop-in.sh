# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"
# shellcheck source=tests/bin/lib/acoustic.bash
source "$SOURCE/tests/bin/lib/acoustic.bash"

# double NAME BODY: a script that stands in for one of Kaldi's programs.
double() {
  mkdir -p kaldi
  printf '#!/usr/bin/env bash\n%s\n' "$2" >"kaldi/$1"
  chmod +x "kaldi/$1"
  PATH=$(nnetkit kaldi-path):$PWD/kaldi:$PATH
}

test_kaldis_names_have_kaldis_defaults() {
  acoustic_model
  PATH=$(nnetkit kaldi-path):$PATH
  for tool in "$(nnetkit kaldi-path)"/*; do "$tool" --help | contains "^Usage: +${tool##*/} " -; done
  [[ ! -e $(nnetkit kaldi-path)/nnet3-train && ! -e $(nnetkit kaldi-path)/nnet3-compute-prob ]]
  nnet3-compute --help >usage
  contains 'num-threads=1 ' usage
  CUDA_VISIBLE_DEVICES='' nnet3-compute-batch --use-gpu=yes --minibatch-size=2 final.mdl ark:feats ark,t:out 2>log
  contains 'warning.*using the CPU' log
  near "$(<out)" 'a [ 0 -9 0 -9 -9 0 ] b [ 0 -9 -9 0 ]'
  CUDA_VISIBLE_DEVICES='' fails 'use-gpu=yes' nnet-compute --use-gpu=yes final.mdl ark:feats ark:out
  NNETKIT_PRECISION=fp7 fails 'precision.*fp7' nnet3-compute final.mdl ark:feats ark:out
  NNETKIT_PRECISION=fp7 nnet3-compute --precision=fp32 final.mdl ark:feats ark:out
}

test_an_edited_model_keeps_its_transitions_and_priors() {
  acoustic_model
  echo '[ 1 3 ]' | nnet-am-adjust-priors final.mdl - final.mdl
  echo 'output name=output input=input@2' >later
  nnet-am-copy --binary=false --nnet-config=later final.mdl text.mdl
  contains '<LeftContext> 0 <RightContext> 2 <Priors> +\[ 0.25 0.75 \]' text.mdl
  nnet-am-copy --set-raw-nnet=0.raw text.mdl again.mdl
  cmp final.mdl again.mdl
  nnet-am-copy --raw final.mdl - | cmp - 0.raw
  equal "$(nnet-am-info final.mdl | sed -n 1,7p | xargs)" \
    'input-dim: 2 ivector-dim: -1 num-pdfs: 2 prior-dimension: 2 prior-sum: 1 prior-min: 0.25 prior-max: 0.75'

  echo 'output name=output input=Append(input, input)' >wider
  nnet-am-copy --nnet-config=wider final.mdl wide.mdl 2>log
  contains 'priors are dropped' log
  nnet-am-init final.mdl wide.mdl out.mdl 2>log
  contains '4 outputs.* 2 pdfs' log
  fails '0.raw.*nnet-am-init' nnet-am-info 0.raw
  fails '3 counts for 2 pdfs' nnet-am-adjust-priors final.mdl 'echo [ 1 2 3 ] |' out.mdl
  fails 'got -1' nnet-am-adjust-priors final.mdl 'echo [ -1 2 ] |' out.mdl
}

# shellcheck disable=SC2016
test_the_decoder_gets_its_flags_the_transitions_and_the_likelihoods() {
  acoustic_model
  nnet-am-adjust-priors final.mdl 'echo [ 1 1 ] |' final.mdl
  double latgen-faster-mapped 'echo "$@" >words; cat >graphs; cat "${@: -4:1}" >model; nnet-copy-feats "${@: -2:1}" ark,t:-'
  echo graph | nnet3-latgen-faster --beam=7 --allow-partial --frame-subsampling-factor=2 \
    'cat final.mdl |' ark:- ark,s,cs:feats ark:- >out
  contains '^--acoustic-scale=0.1 --verbose=0 --beam=7 --allow-partial=true [^ ]+ ark:- ark,o,s,cs:[^ ]+ ark:-$' words
  equal "$(<graphs)" graph
  nnet-am-init model 0.raw same.mdl
  near "$(<out)" 'a [ 0.69315 -8.30685 -8.30685 0.69315 ] b [ 0.69315 -8.30685 ]'
}

# shellcheck disable=SC2016
test_a_launcher_fails_when_either_side_does() {
  acoustic_model
  fails 'latgen-faster-mapped .*not on PATH' env PATH="$BUILD/bin" nnet-latgen-faster final.mdl graph ark:feats ark:out
  double align-compiled-mapped 'exit 3'
  fails 'align-compiled-mapped failed with status 3' nnet3-align-compiled final.mdl ark:graphs ark:feats ark:out
  double align-compiled-mapped 'kill -9 $$'
  fails 'killed by signal 9' nnet3-align-compiled final.mdl ark:graphs ark:feats ark:out
  double align-compiled-mapped 'cat /dev/fd/101 >/dev/null'
  fails '"wide"' nnet3-align-compiled final.mdl ark:graphs 'ark:echo wide [ 1 2 3 ] |' ark:out
  fails '0.raw.*transition model' nnet3-align-compiled 0.raw ark:graphs ark:feats ark:out

  # A decoder whose graphs are done need not read the rest.
  double latgen-faster-mapped-parallel 'echo "$@" >words'
  awk 'BEGIN { print "long ["; for (t = 0; t < 200000; t++) print "1 2"; print "]" }' >long
  nnet3-latgen-faster-parallel --num-threads=3 final.mdl ark:graphs ark:long ark:out
  contains ' --num-threads=3 ' words
}

# shellcheck disable=SC2016
test_what_a_twin_lacks_goes_to_kaldi() {
  fails "Kaldi's own nnet3-am-init" env PATH="$(nnetkit kaldi-path)" nnet3-am-init tree topo 0.raw 0.mdl
  double nnet3-am-init 'echo "theirs $*"'
  equal "$(nnet3-am-init --binary=false tree topo 0.raw 0.mdl)" 'theirs --binary=false tree topo 0.raw 0.mdl'
}

test_info_summarises_the_statistics_that_scripts_read() {
  {
    layer s 'SigmoidComponent dim=5' input
    layer l 'LstmNonlinearityComponent cell-dim=1' s
    layer b 'BackpropTruncationComponent dim=2' l
  } | init model 5 b
  nnet-copy --binary=false model - | sed -z -E '
    s/<ValueAvg> +\[ \] *\n? *<DerivAvg> +\[ \] *\n? *<Count> 0/<ValueAvg> [ 5 4 3 2 1 ] <DerivAvg> [ 0 0 0 0 1 ] <Count> 9/
    s/<DerivAvg> +\[[0 \n]+\]([^<]*<SelfRepairConfig>[^<]*<SelfRepairProb>[^<]*)<Count> 0/<DerivAvg> [ 1 ; 2 ; 3 ; 4 ; 5 ]\1<Count> 9/
    s/<NumElementsClipped> 0/<NumElementsClipped> 1/; s/<NumElementsProcessed> 0/<NumElementsProcessed> 8/' |
    nnet-info - >info
  contains 'Sigmoid.*value-avg=.percentiles.0,1,2,5 10,20,50,80,90 95,98,99,100.=.1,1,1,1 1,1,3,4,4 4,4,4,5., mean=3, stddev=1.41., deriv-avg=[^m]+mean=0.2,' info
  contains 'o_t_sigmoid=[{][^}]+deriv-avg=[^}]+mean=4,' info
  contains ' clipped-proportion=0.125' info
}

test_vectors_are_copied_as_vectors() {
  printf '%s\n' 'a  [ 1 2 3 ]' 'b  [ 4 5 6 ]' >text
  nnet-copy-feats --vectors ark:text ark,scp:ark,scp
  contains FV ark
  nnet-copy-feats ark:ark ark,t:- | cmp - text
  equal "$(sed 's/$/[1:2]/' scp | nnet-copy-feats scp:- ark,t:- | xargs)" 'a [ 2 3 ] b [ 5 6 ]'
  fails 'holds vectors' nnet-copy-feats --compress ark:ark ark:out
  nnet-copy-feats ark:text ark:matrices
  fails '"a" is a matrix, among vectors' nnet-copy-feats 'ark:cat ark matrices |' ark:out
}
