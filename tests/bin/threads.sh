# The tools read ahead and work on several threads. `.ci/run threads` runs this under ThreadSanitizer.

# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

test_reading_ahead_changes_no_byte() {
  make_corpus 200
  {
    layer a 'TdnnComponent input-dim=2 output-dim=8 time-offsets=-1,0,1' input
    layer b 'BatchNormComponent dim=8' a
    layer c 'AffineComponent input-dim=8 output-dim=2' b
    layer d 'LogSoftmaxComponent dim=2' c
  } | init 0.raw 2 d
  for threads in 1 3; do
    nnet-train --num-threads=$threads --target-type=alignment --num-epochs=2 --minibatch-size=16 \
      0.raw scp:feats.scp ark:alignments $threads.raw
    nnet-compute --num-threads=$threads $threads.raw scp:feats.scp ark:$threads.ark
  done
  cmp 1.raw 3.raw
  cmp 1.ark 3.ark
}
