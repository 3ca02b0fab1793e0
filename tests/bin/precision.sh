# Which layers take 8 and 16 bits, and how well.

# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

# matrix ROWS COLUMNS EXPRESSION: of r, c and a uniform u in (-1, 1).
matrix() {
  awk -v rows="$1" -v cols="$2" 'BEGIN { srand(rows + cols); print "["
    for (r = 0; r < rows; r++) { for (c = 0; c < cols; c++) { u = 2 * rand() - 1; printf "%.8g ", '"$3"' }; print "" }
    print "]" }'
}
vector() { matrix 1 "$@" | xargs; }
output() { nnet-compute "${@:2}" "$1" ark:feats ark,t:- 2>/dev/null; }

# at_least DB WANTED GOT
at_least() {
  paste <(tr -s ' \n' '\n' <<<"$2") <(tr -s ' \n' '\n' <<<"$3") |
    awk -v least="$1" '{ signal += $1 ^ 2; noise += ($1 - $2) ^ 2 }
      END { db = 10 * log(signal / (noise + 1e-30)) / log(10); print db, "dB"; exit !(db >= least) }'
}

# Runs the model in int8 with the fastest instruction and with each other one that is offered.
each_instruction() {
  for dot in '' vpmaddubsw portable; do
    NNETKIT_DOT_PRODUCT=$dot output "$1" --precision=int8 >/dev/null || continue
    NNETKIT_DOT_PRODUCT=$dot "${@:2}"
  done
}
int8_reaches() { at_least "$1" "$(output model)" "$(output model --precision=int8)"; }
stored_equals_computed() { equal "$(output stored --precision=int8)" "$(output model --precision=int8)"; }

test_a_layer_behind_anything_fixed_on_the_features_stays_in_floats() {
  { printf 'u ' && matrix 30 32 'u * 1000 ^ (c % 2)'; } >feats
  matrix 32 33 'r == c' >identity
  matrix 8 33 'u / 1000 ^ (c % 2)' >weights
  for front in 'FixedAffineComponent matrix=identity' 'SpecAugmentTimeMaskComponent dim=32' \
    'PerElementOffsetComponent dim=32' 'RectifiedLinearComponent dim=32' 'BatchNormComponent dim=32'; do
    { layer front "$front" input && layer a 'AffineComponent matrix=weights' front; } | init model 32 a
    nnet-copy --store=int8 model stored
    cmp model stored
    int8_reaches 80
  done
  # Once it has statistics, the BatchNorm evens the features out.
  nnet-update-stats model ark:feats model
  nnet-copy --store=int8 model stored
  contains QuantizedWeights stored
}

test_a_hidden_column_of_another_size_or_mean_does_no_harm() {
  { printf 'u ' && matrix 200 40 u; } >feats
  vector 40 'c == 7 ? 100 : 1' >scales
  vector 40 'c == 9 ? 300 : 0' >offsets
  matrix 24 40 'c == 7 ? u / 100 : u' >weights
  {
    layer norm 'BatchNormComponent dim=40' input
    layer scale 'FixedScaleComponent scales=scales' norm
    layer offset 'FixedBiasComponent bias=offsets' scale
    layer a 'LinearComponent matrix=weights' offset
    layer centre 'BatchNormComponent dim=24' a
  } | init model 40 centre
  nnet-update-stats model ark:feats model
  each_instruction model int8_reaches 40
}

# A TDNN-F; an LSTM, whose product is split between the loop and what precedes it; and a GRU's own product.
mixed_model() {
  { printf 'u ' && matrix 60 20 u; } >feats
  nnet-init - model <<END
input name=input dim=20
relu-batchnorm-layer name=first dim=160 input=Append(-1,0,1)
tdnnf-layer name=factored dim=160 bottleneck-dim=20 time-stride=1
fast-lstm-layer name=lstm cell-dim=24
output-layer name=output dim=16 param-stddev=0.3 include-log-softmax=false
END
  {
    layer gru 'GruNonlinearityComponent cell-dim=16' "Append($(printf 'output.affine, %.0s' 1 2 3) output.affine)"
    echo 'output-node name=output input=gru'
  } | nnet-init model - model
  nnet-update-stats model ark:feats model
}

test_a_stored_model_holds_the_codes_that_are_computed_with() {
  mixed_model
  each_instruction model int8_reaches 30
  for binary in true false; do
    nnet-copy --store=int8 --binary=$binary model stored
    each_instruction model stored_equals_computed
  done
}

test_the_layer_that_is_listed_as_worst_can_be_kept_in_floats() {
  mixed_model
  nnet-int8-errors model ark:feats >errors
  equal "$(awk '{ print $3 }' errors | sort | xargs)" \
    'factored.affine factored.linear gru lstm.W_all output.affine with'
  head -n 5 errors | sort -nc
  read -r alone _ worst <errors
  nnet-copy --store=int8 --float-layers="$(awk 'NR > 1 && NR < 6 { print $3 }' errors | paste -sd ,)" model stored
  at_least $((${alone%.*} - 1)) "$(output model)" "$(output stored --precision=int8)"
  if at_least $((${alone%.*} + 2)) "$(output model)" "$(output stored --precision=int8)"; then false; fi
  nnet-copy --store=int8 --float-layers="$worst" model stored
  at_least "$(awk 'END { print $1 + 0.5 }' errors)" "$(output model)" "$(output stored --precision=int8)"
  fails 'no component matches "absent\*"' nnet-copy --store=int8 --float-layers='absent*' model stored
  fails 'needs --store' nnet-copy --float-layers="$worst" model stored
}

test_float16_keeps_rows_and_columns_of_any_size() {
  { printf 'u ' && matrix 30 16 'u * 1e9 ^ (c % 3 - 1)'; } >feats
  matrix 8 16 'u / 1e9 ^ (c % 3 - 1) / 1e8 ^ (r % 2)' >weights
  vector 8 '1e8 ^ (c % 2)' >scales
  { layer a 'LinearComponent matrix=weights' input && layer b 'FixedScaleComponent scales=scales' a; } | init model 16 b
  nnet-copy --store=float16 model stored
  contains Float16Weights stored
  at_least 65 "$(output model)" "$(output stored)"
}

test_preparing_a_model_does_not_hold_its_weights_twice() {
  needs /usr/bin/time
  { printf 'u ' && matrix 5 1024 u; } >feats
  for depth in 4 20; do
    for n in $(seq "$depth"); do
      layer "a$n" 'LinearComponent input-dim=1024 output-dim=1024' "a$((n - 1))"
    done | sed 's/=a0$/=input/' | init "model$depth" 1024 "a$depth"
    ASAN_OPTIONS=quarantine_size_mb=1 /usr/bin/time -f %M -o "kb$depth" nnet-compute "model$depth" ark:feats ark:/dev/null
  done
  # The 16 further layers have 64 MiB of weights.
  (($(<kb20) - $(<kb4) < 96 * 1024))
}
