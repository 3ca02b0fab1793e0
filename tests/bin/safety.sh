# What every tool promises: it harms no input, leaves nothing behind, and writes only what can be read.

# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

classifier() {
  make_corpus 6
  {
    layer a 'AffineComponent input-dim=2 output-dim=2' input
    layer s 'LogSoftmaxComponent dim=2' a
  } | init 0.raw 2 s
}

train() { nnet-train --target-type=alignment "$@" 0.raw scp:feats.scp ark:alignments 1.raw; }

test_no_output_replaces_an_input() {
  classifier
  ln -s alignments link && ln feats.scp hard && echo --binary >flags
  before=$(cksum ./*)
  for input in 0.raw ./feats.ark link hard flags; do
    fails 'also an input' train --config=flags --history=$input
    fails 'also an input' train --config=flags --checkpoint=$input
  done
  fails 'also an input' nnet-copy-feats --write-num-frames=ark:feats.ark scp:feats.scp ark:/dev/null
  fails 'also an input' nnet-copy --edits-config=flags 0.raw flags
  fails 'also an input' nnet-init 0.raw.config 0.raw.config
  rm stderr
  equal "$(cksum ./*)" "$before"
}

test_no_two_outputs_share_a_file() {
  classifier
  ln -s new dangling
  fails 'same file' train --history=./1.raw
  fails 'same file' train --history=1.raw.checkpoint
  fails 'same file' nnet-copy-feats --write-num-frames=ark:dangling scp:feats.scp ark:new
  fails 'same file' nnet-copy-feats --write-num-frames=ark,t:- scp:feats.scp ark:- >out
  [[ ! -e new && ! -e 1.raw ]]
  nnet-copy-feats --write-num-frames=ark:/dev/null scp:feats.scp ark:/dev/null
}

test_an_output_that_cannot_be_opened_stops_the_run_first() {
  classifier
  for flag in --history=missing/h --checkpoint=missing/c --history=.; do
    fails 'cannot open' train $flag
    equal "$(wc -l <stderr)" 1
  done
}

test_closed_streams_are_not_replaced_by_files() {
  classifier
  echo 'lost missing.mat' >>feats.scp
  nnet-copy-feats scp,p:feats.scp ark:copy 2>&-
  cmp copy feats.ark
  fails 'standard output' bash -c 'nnet-info 0.raw >&-'
}

test_a_killed_run_leaves_no_temporary_file() {
  layer a 'AffineComponent input-dim=1000 output-dim=4000' input | init 0.raw 1000 a
  mkdir out
  nnet-copy --binary=false 0.raw out/1.raw.gz &
  until [[ $(readlink /proc/$!/fd/*) == */out/* ]]; do kill -0 $!; done
  kill -TERM $!
  wait $! || true
  equal "$(ls -A out)" ''
}

test_no_model_is_written_that_is_not_finite() {
  layer a 'AffineComponent input-dim=2 output-dim=2 param-stddev=1e10' input | init 0.raw 2 a
  fails 'finite' nnet-copy --scale=1e38 0.raw 1.raw
  [[ ! -e 1.raw ]]
}

test_a_wide_sum_is_written_and_read() {
  init 0.raw 1 "Sum($(seq -s, -f 'Offset(input,%.0f)' 2000))" </dev/null
  equal "$(echo 'u [ 3 ]' | nnet-compute 0.raw ark:- ark,t:- | xargs)" 'u [ 6000 ]'
}

test_one_thread_means_one_thread() {
  classifier
  nnet-backprop --num-threads=1 0.raw "ark:head -n 1 feats.txt; echo 1 2 ] |" \
    "ark:head -n 1 feats.txt; echo 1 2 ] |" "ark:| cat >/dev/null; ls /proc/\$PPID/task >threads"
  equal "$(wc -l <threads)" 1
}

test_a_failed_run_keeps_the_tables_of_the_run_before() {
  classifier
  nnet-compute 0.raw scp:feats.scp ark,scp:out.ark,out.scp
  before=$(cksum out.*)
  fails 'cut short' nnet-compute 0.raw 'ark:head -c -9 feats.ark |' ark,scp:out.ark,out.scp
  fails 'error' nnet-compute 0.raw ark:/dev/null ark,scp:out.ark,out.scp
  fails 'error' nnet-copy-feats ark:/dev/null ark,scp:out.ark,out.scp
  fails 'No space' nnet-copy-feats --write-num-frames=ark:/dev/full scp:feats.scp ark:out.ark
  equal "$(cksum out.*)" "$before"
}
