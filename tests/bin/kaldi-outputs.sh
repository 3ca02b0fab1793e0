# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"
# shellcheck source=tests/kaldi/cases.bash
source "$SOURCE/tests/kaldi/cases.bash"

models=(tdnnf recurrent cnn xvector)

# within SHARE A B: the numbers of the two texts differ, but by no more than that share of B's norm.
within() {
  paste <(xargs -n1 <<<"$2") <(xargs -n1 <<<"$3") |
    awk -v most="$1" 'NF != 2 { bad = 1 } { error += ($1 - $2) ^ 2; size += $2 ^ 2 }
      END { share = sqrt(error / size); print "off by", share; exit bad || !(share > 0 && share <= most) }'
}

test_outputs_are_kaldis() {
  cp "$SOURCE"/tests/kaldi/* .
  for name in "${models[@]}"; do
    near "$(compute nnet "$name")" "$(<"$name.txt")"
    near "$(compute nnet "$name" --optimization.optimize=false)" "$(<"$name.txt")"
  done
}

test_low_precisions_are_close_to_kaldi() {
  cp "$SOURCE"/tests/kaldi/* .
  for name in tdnnf cnn xvector; do # The recurrent model's layers have too few columns.
    within 0.04 "$(compute nnet "$name" --precision=int8)" "$(compute nnet "$name")"
    within 0.02 "$(NNETKIT_DOT_PRODUCT=portable compute nnet "$name" --precision=bf16)" "$(compute nnet "$name")"
  done
  fails 'fp32, tf32, bf16 or int8, got "int4"' nnet-compute --precision=int4 cnn.raw ark:feats.txt ark:out
  NNETKIT_DOT_PRODUCT=abacus fails 'offers .*portable' nnet-compute --precision=int8 cnn.raw ark:feats.txt ark:out
}

test_stored_models_run_under_any_precision() {
  cp "$SOURCE"/tests/kaldi/* .
  for name in "${models[@]}"; do
    for store in int8:0.04 float16:0.003; do
      nnet-copy --store="${store%:*}" "$SOURCE/tests/kaldi/$name.raw" "$name.raw"
      within "${store#*:}" "$(compute nnet "$name")" "$(<"$name.txt")"
      within 0.06 "$(compute nnet "$name" --precision=int8)" "$(<"$name.txt")"
      local stored
      stored=$(compute nnet "$name" --optimization.optimize=false)
      nnet-copy --store="${store%:*}" --binary=false "$SOURCE/tests/kaldi/$name.raw" text
      nnet-copy --store=float32 text "$name.raw"
      near "$(compute nnet "$name")" "$stored"
      equal "$(grep -acE 'Quantized|Float16' "$name.raw")" 0
    done
  done
  fails 'must be int8, float16 or float32' nnet-copy --store=int4 cnn.raw out
}

test_a_stored_model_is_under_a_third_or_half_the_size() {
  { layer a 'AffineComponent input-dim=4 output-dim=256' input && layer b 'AffineComponent input-dim=256 output-dim=256' a; } | init model 4 b
  nnet-copy --store=int8 model int8
  nnet-copy --store=float16 model float16
  (($(stat -c %s int8) * 100 <= $(stat -c %s model) * 33))
  (($(stat -c %s float16) * 100 <= $(stat -c %s model) * 53))
  head -c 30000 int8 >short
  fails 'short.*component "b".*<QuantizedWeights>' nnet-compute short ark:/dev/null ark:out
}
