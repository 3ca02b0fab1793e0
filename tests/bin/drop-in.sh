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
  contains 'frames-per-chunk=50 ' usage
  for tool in compute compute-batch align-compiled chain-train; do nnet3-$tool --help | contains 'use-gpu=no ' -; done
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
  fails '4 outputs.* 2 pdfs' nnet-am-copy --nnet-config=wider final.mdl wide.mdl
  fails '0.raw.*nnet-am-init' nnet-am-info 0.raw
  fails '3 counts for 2 pdfs' nnet-am-adjust-priors final.mdl 'echo [ 1 2 3 ] |' out.mdl
  fails 'got -1' nnet-am-adjust-priors final.mdl 'echo [ -1 2 ] |' out.mdl
}

test_a_mdl_that_is_rewritten_in_place_stays_one() {
  acoustic_model
  nnet-am-adjust-priors final.mdl 'echo [ 1 3 ] |' final.mdl
  cp final.mdl before.mdl
  nnet-copy final.mdl final.mdl
  # shellcheck disable=SC2094
  nnet-copy - ./final.mdl <final.mdl
  nnet-average 0.raw final.mdl final.mdl
  cmp final.mdl before.mdl
  echo 'output name=output input=input@2' | nnet-init final.mdl - final.mdl
  nnet-am-info final.mdl | contains 'right-context: 2' -
  cp final.mdl before.mdl
  echo 'output name=output input=Append(input, input)' >wider
  fails 'will not replace final.mdl.* 2 pdfs' nnet-init final.mdl wider final.mdl
  fails 'final.mdl.*also an input' nnet-init --expand final.mdl wider final.mdl
  cmp final.mdl before.mdl
  nnet-copy final.mdl other.mdl
  fails 'raw network' nnet-am-info other.mdl
}

test_no_file_of_settings_runs_a_command() {
  acoustic_model
  echo '--ivectors=ark:touch ran |' >direct.conf
  fails 'direct.conf:1: --ivectors.*may run none' nnet-compute --config=direct.conf final.mdl ark:feats ark:out
  echo 'a touch ran |' >list.scp
  echo '--ivectors=scp:list.scp' >listed.conf
  fails 'list.scp:1.*may run none' nnet-compute --config=listed.conf final.mdl ark:feats ark:out
  echo --allow-pipes=false >mine.conf
  echo --allow-pipes=true >theirs.conf
  fails 'not run' nnet-copy-feats --config=mine.conf --config=theirs.conf 'ark:touch ran |' ark:out
  fails 'not run' nnet-copy-feats --config=mine.conf --config='touch ran |' ark:feats ark:out
  nnet-copy-feats --config=mine.conf --allow-pipes=true 'ark:cat feats |' ark:out
  printf '%s\n' 'input name=input dim=4' 'idct-layer name=idct affine-transform-file="|touch ran"' >xconfig
  fails 'must be a file' nnet-init --expand xconfig config
  fails 'cannot restrain' nnet-am-init --allow-pipes=false 'touch ran |' transitions 0.raw out.mdl
  [[ ! -e ran ]]
}

# search_double: latgen-faster-mapped and its siblings, which save what they are given, and write
# "result" to each output. Also graphs, which has a and c, while feats has a and b.
# shellcheck disable=SC2016
search_double() {
  acoustic_model
  printf '%s\n' 'a ' '0 1 1 7' 1 '' 'c ' '0 1 2 8' 1 '' >graphs
  for name in latgen-faster-mapped latgen-faster-mapped-parallel align-compiled-mapped; do
    double $name 'echo "$@" >given-words; while [[ $1 == --* ]]; do shift; done
      cat "$1" >given-model; cat "${2#ark,o:}" >given-graphs; nnet-copy-feats "$3" ark,t:given-scores || true
      for out in "${@:4}"; do files=${out#*:}
        [[ -z $out ]] || echo result >"${files%,*}"
        [[ $out != *scp* ]] || echo "a ${files%,*}:2" >"${files#*,}"
      done; exit "${STATUS:-0}"'
  done
}

test_the_decoder_gets_its_flags_the_transitions_and_the_likelihoods() {
  search_double
  nnet-am-adjust-priors final.mdl 'echo [ 1 1 ] |' final.mdl
  echo graph | gzip | nnet3-latgen-faster --beam=7 --allow-partial --frame-subsampling-factor=2 \
    'cat final.mdl |' - ark:feats ark:lat.gz '' ark,t,scp:ali,ali.scp
  contains '^--acoustic-scale=0.1 --verbose=0 --beam=7 --allow-partial=true ' given-words
  equal "$(<given-graphs)" graph
  nnet-am-init given-model 0.raw same.mdl
  near "$(<given-scores)" 'a [ 0.69315 -8.30685 -8.30685 0.69315 ] b [ 0.69315 -8.30685 ]'
  equal "$(gunzip -c lat.gz) $(<ali) $(<ali.scp)" 'result result a ali:2'
  nnet3-latgen-faster-parallel --num-threads=3 final.mdl graphs ark:feats ark:out
  contains ' --num-threads=3 ' given-words
}

test_the_search_gets_only_graphs_and_scores_that_pair_up() {
  search_double
  for tool in nnet3-latgen-faster nnet3-align-compiled; do
    $tool final.mdl ark:graphs ark:feats ark:out 2>log
    contains 'skipping c: .*no features' log
    equal "$(xargs <given-graphs)" 'a 0 1 1 7 1'
    near "$(<given-scores)" 'a [ 0 -9 0 -9 -9 0 ]'
  done
  # The search keeps each matrix that it passes over, and without "o" each one that it has used.
  nnet-copy-feats ark:feats ark,scp:feats.ark,feats.scp
  printf '%s\n' 'b ' '0 1 1 7' 1 '' 'a ' '0 1 1 7' 1 '' >reversed
  nnet3-align-compiled final.mdl ark:reversed scp:feats.scp ark:out
  equal "$(grep -o '^[ab]' given-scores | xargs)" 'b a'
  contains ' ark,o:[^ ]+ ark,o:' given-words
  printf '%s\n' 'a ' '0 1 5 7' 1 '' >other
  fails '"a".*transition-id 5.*only 4' nnet3-align-compiled final.mdl ark:other ark:feats ark:out
}

# shellcheck disable=SC2016
test_a_decoder_fails_when_any_part_does_and_spares_its_old_output() {
  acoustic_model
  fails 'latgen-faster-mapped .*not on PATH' env PATH="$BUILD/bin" nnet-latgen-faster final.mdl feats ark:feats ark:out
  search_double
  echo old | tee out >words.txt
  local align=(nnet3-align-compiled final.mdl)
  STATUS=3 fails 'align-compiled-mapped failed with status 3' "${align[@]}" ark:graphs ark:feats ark:out
  fails '"a".*dimension 3' "${align[@]}" ark:graphs 'ark:echo a [ 1 2 3 ] |' ark:out
  fails 'status 4' "${align[@]}" 'ark:cat graphs; exit 4 |' ark:feats ark:out
  fails 'status 5' "${align[@]}" ark:graphs ark:feats 'ark:| cat >/dev/null; exit 5'
  fails 'not run' "${align[@]}" --allow-pipes=false ark:graphs ark:feats 'ark:| touch ran'
  fails 'not run' nnet3-latgen-faster --allow-pipes=false final.mdl 'touch ran |' ark:feats ark:out
  echo 'a | touch ran' >listed
  fails 'only plain files' "${align[@]}" ark:graphs ark:feats scp:listed
  fails 'words.txt' nnet3-latgen-faster --word-symbol-table=words.txt final.mdl graphs ark:feats ark:out ark,t:words.txt
  fails '0.raw.*transition model' nnet3-align-compiled 0.raw ark:graphs ark:feats ark:out
  double align-compiled-mapped 'ulimit -c 0; kill -SEGV $$'
  fails 'killed by signal 11.*another model' "${align[@]}" ark:graphs ark:feats ark:out
  [[ ! -e ran ]]
  equal "$(cat out words.txt | xargs)" 'old old'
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
