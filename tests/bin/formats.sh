# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

test_stored_weights_of_format_3_open_whole() {
  cp "$SOURCE"/tests/formats/{3/*,2/narrow-feats.txt} .
  for model in int8.raw int8.txt float16.raw; do
    near "$(nnet-compute $model ark:narrow-feats.txt ark,t:-)" "$(<"${model%.*}-output.txt")"
  done
  near "$(NNETKIT_DOT_PRODUCT=portable nnet-compute --precision=int8 int8.raw ark:narrow-feats.txt ark,t:-)" \
    "$(<in-int8-output.txt)"
}

test_stored_weights_of_format_2_open_whole() {
  cp "$SOURCE"/tests/formats/2/{int8.*,float16.raw,narrow-*} .
  for model in int8.raw int8.txt float16.raw; do
    near "$(nnet-compute $model ark:narrow-feats.txt ark,t:-)" "$(<"narrow-${model%.*}-output.txt")"
  done
}

test_files_of_format_1_open_whole() {
  cp "$SOURCE"/tests/formats/1/* .
  nnet-train --num-epochs=2 --checkpoint=checkpoint --resume start.raw ark:feats.txt ark:labels resumed.raw 2>log
  contains resuming log
  for model in model.raw model.txt resumed.raw; do
    near "$(nnet-compute $model ark:feats.ark ark,t:-)" "$(<output.txt)"
  done
  nnet-copy model.txt from-text
  nnet-copy model.raw from-binary
  cmp from-text from-binary
}

test_a_run_of_format_1_goes_on_from_its_middle() {
  cp "$SOURCE"/tests/formats/1-middle/* .
  nnet-train --target-type=alignment --num-epochs=3 --minibatch-size=1 --learning-rate=0.1 \
    --checkpoint=checkpoint --resume start.raw ark:feats.txt ark:alignments final.raw 2>log
  equal "$(grep -o '^epoch .' log | xargs)" 'epoch 2 epoch 3'
  near "$(nnet-compute final.raw ark:feats.txt ark,t:-)" "$(<output.txt)"
}

test_a_run_of_format_2_goes_on_from_its_middle() {
  cp "$SOURCE"/tests/formats/{1-middle/{feats.txt,alignments},2/run-*} .
  nnet-train --target-type=alignment --optimizer=natural --momentum=0.5 --num-epochs=3 \
    --minibatch-size=2 --learning-rate=0.02 --checkpoint=run-checkpoint --resume \
    run-start.raw ark:feats.txt ark:alignments final.raw 2>log
  equal "$(grep -o '^epoch .' log | xargs)" 'epoch 2 epoch 3'
  near "$(nnet-compute final.raw ark:feats.txt ark,t:-)" "$(<run-output.txt)"
}
