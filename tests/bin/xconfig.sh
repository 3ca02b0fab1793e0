# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

# xconfig LINE...: writes the file net, with an input of 12 columns.
xconfig() { printf '%s\n' 'input name=input dim=12' "$@" >net; }

frames() { awk -v n="$1" 'BEGIN { print "u ["; for (i = 1; i <= 12 * n; i++) printf "%d%s", i, i % 12 ? " " : "\n"; print "]" }'; }

test_a_layer_expands_to_its_lines() {
  xconfig 'relu-layer name=a dim=3 input=Append(-1,input@2) l2-regularize=0.5' 'output name=output'
  diff <(nnet-init --expand net - | grep .) - <<'END'
input-node name=input dim=12
component name=a.affine type=NaturalGradientAffineComponent input-dim=24 output-dim=3 max-change=0.75 l2-regularize=0.5
component-node name=a.affine component=a.affine input=Append(Offset(input, -1), Offset(input, 2))
component name=a.relu type=RectifiedLinearComponent dim=3 self-repair-scale=1e-05
component-node name=a.relu component=a.relu input=a.affine
output-node name=output input=a.relu objective=linear
END
}

test_each_layer_runs_and_equals_its_plain_config() {
  frames 20 >feats
  local line image='height-in=4 num-filters-out=2 time-offsets=-1,0,1 height-offsets=0'
  while read -r line; do
    xconfig "${line%% *} name=a ${line#* }" 'output-layer name=output dim=2 param-stddev=1'
    nnet-init --srand=3 net direct
    nnet-init --expand net config
    nnet-init --srand=3 config indirect
    cmp direct indirect
    nnet-compute direct ark:feats ark,t:out
    if grep -Eiq 'nan|inf' out; then return 1; fi
  done <<END
relu-batchnorm-dropout-layer dim=5 bottleneck-dim=2 dropout-per-dim=true
sigmoid-renorm-layer dim=5 add-log-stddev=true
tdnnf-layer dim=12 bottleneck-dim=3 time-stride=2 dropout-proportion=0
prefinal-layer big-dim=8 small-dim=3
affine-layer dim=4
linear-component dim=4
dim-range-component dim=4 dim-offset=2
idct-layer affine-transform-file=idct.mat
delta-layer input=input
spec-augment-layer freq-max-proportion=0.3
combine-feature-maps-layer height=4 num-filters1=1 num-filters2=2
channel-average-layer dim=3
stats-layer config=mean+stddev(-9:3:3:9)
conv-relu-batchnorm-layer $image
res-block height=4 num-bottleneck-filters=2
attention-relu-renorm-layer num-heads=2 key-dim=2 value-dim=3 num-left-inputs=2 num-right-inputs=1
lstm-layer cell-dim=4
lstmp-batchnorm-layer cell-dim=8 dropout-proportion=0
fast-lstm-layer cell-dim=4 delay=3
fast-lstmp-layer cell-dim=8 decay-time=20 dropout-proportion=0
lstmb-layer cell-dim=4 bottleneck-dim=2
norm-opgru-layer cell-dim=8
fast-opgru-layer cell-dim=8 non-recurrent-projection-dim=0
spatial-bn-layer channels=3
gather-layer mode=time indices=0,2
lengths-pad-layer target-length=30
END
}

test_our_own_layers_compute_what_they_say() {
  frames 2 >feats
  xconfig 'max-pool-layer name=a height-in=6 frames-in=2' 'output name=output'
  nnet-init net model
  near "$(nnet-compute model ark:feats ark,t:-)" 'u [ 15 16 19 20 23 24 ]'
  xconfig 'gather-layer name=a indices=0,11' 'reduce-layer name=b op=mean+max' 'output name=output'
  nnet-init net model
  near "$(nnet-compute model ark:feats ark,t:-)" 'u [ 7 18 13 24 ]'
}

test_an_xconfig_extends_a_model() {
  frames 3 >feats
  xconfig 'relu-layer name=a dim=3' 'output-layer name=output dim=2'
  nnet-init --srand=1 net old
  echo 'output-layer name=output dim=7 input=a.relu' | nnet-init old - new
  nnet-info new >info
  contains '^output-node name=output .*dim=7' info
  for model in old new; do nnet-compute --output-node=a.relu $model ark:feats ark:$model.ark; done
  cmp old.ark new.ark
}

test_an_xconfig_may_have_a_byte_order_mark_and_crlf() {
  xconfig '' '# A comment' 'output-layer name=output dim=2 param-stddev=1'
  nnet-init net clean
  { printf '\357\273\277' && sed 's/$/\r/' net | head -c -2; } | nnet-init - saved
  cmp clean saved
}

test_xconfig_errors_name_the_line_the_layer_and_the_option() {
  refused() { xconfig "${@:2}" && fails "$1" nnet-init net model; }
  refused 'net:2: .*"tdnf-layer".*did you mean "tdnnf-layer"' 'tdnf-layer name=a'
  refused 'net:2: layer "a".*l2-regularise.*did you mean "l2-regularize"' 'relu-layer name=a l2-regularise=1'
  refused 'net:2: layer "a": input: .*did you mean "input"' 'relu-layer name=a input=imput'
  refused 'net:2: layer "a".*bottleneck-dim' 'tdnnf-layer name=a dim=12'
  refused 'net:2: layer "a": dim must be .*got 0' 'relu-layer name=a dim=0'
  refused 'net:3: layer "a": an earlier layer' 'relu-layer name=a' 'relu-layer name=a'
  refused 'lda.mat.*batchnorm-component' 'fixed-affine-layer name=a affine-transform-file=lda.mat' 'output name=output'
  nnet-init --ref net model
  echo 'input-node name=input dim=1' >config
  fails 'needs an xconfig' nnet-init --ref config model
}
