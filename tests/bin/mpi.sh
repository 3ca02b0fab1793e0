# Ranks talk through shared memory, and their launcher over loopback.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
# Open MPI leaks at start-up, from plug-ins that are unloaded before a report could name them.
export ASAN_OPTIONS=detect_leaks=0

ranks() { timeout 120 mpirun --allow-run-as-root --oversubscribe --bind-to none -n "$@"; }

layer() {
  echo "component name=$1 type=$2Component ${*:4}"
  echo "component-node name=$1 component=$1 input=$3"
}

# A network with all that ranks must agree on, and 11 utterances of unequal lengths. A frame is
# four features and then an index into the table.
setup() {
  [[ -e $BUILD/bin/nnet-train-mpi ]] || skip 'nnet-train-mpi is not built'
  needs mpirun
  {
    echo 'input-node name=input dim=5'
    echo 'dim-range-node name=features input-node=input dim-offset=0 dim=4'
    echo 'dim-range-node name=index input-node=input dim-offset=4 dim=1'
    layer table Gather index mode=table num-rows=30 dim=3
    layer tdnn Tdnn 'Append(features, table)' input-dim=7 output-dim=8 time-offsets=-1,0,1
    layer spatial SpatialBN tdnn channels=2 spatial-dim=4
    layer tanh Tanh spatial dim=8
    layer batch BatchNorm tanh dim=8
    layer dropout Dropout batch dim=8 dropout-proportion=0.2
    layer mean Reduce dropout op=mean dim=8 axes=time
    layer affine Affine mean input-dim=8 output-dim=3
    layer softmax LogSoftmax affine dim=3
    echo 'output-node name=output input=softmax'
  } | nnet-init --binary=false - 0.raw
  awk 'BEGIN {
    for (u = 0; u < 11; u++) {
      print "u" u, u % 3 >"labels"
      print "u" u, "["
      for (t = 0; t < 4 + u; t++) print sin(++n) + u % 3, sin(2 * n), cos(n * n), u, n * 7 % 30
      print "]"
    }
  }' >feats
  training=(--optimizer=sgd --num-epochs=3 --num-threads=1 --binary=false --valid-feats=ark:feats
    0.raw ark:feats ark:labels)
}

# agreement FILE FILE: prints "same" if their words are equal, and their numbers within rounding.
agreement() {
  paste <(tr -s ' \t' '\n' <"$1") <(tr -s ' \t' '\n' <"$2") | awk -F '\t' '
    $1 != $2 && ($1 !~ /^-?[0-9]/ || $2 !~ /^-?[0-9]/ || ($1 - $2) ^ 2 > 1e-8 * (1 + $1 ^ 2)) { n++ }
    END { print n ? "different" : "same" }'
}

# as_one_process RANKS MINIBATCH-SIZE
as_one_process() {
  setup
  nnet-train --minibatch-size="$2" --history=one.tsv "${training[@]}" one.raw
  ranks "$1" nnet-train-mpi --minibatch-size="$2" --history=many.tsv "${training[@]}" many.raw
  equal "$(agreement one.raw many.raw) $(agreement one.tsv many.tsv)" 'same same'
  equal "$(agreement one.raw 0.raw)" different
}

test_two_ranks_train_as_one_process() { as_one_process 2 5; }

test_three_ranks_train_as_one_process() { as_one_process 3 4; }

test_a_minibatch_may_leave_a_rank_idle() { as_one_process 3 2; }

test_ranks_train_on_graphs_with_natural_gradient_as_one_process() {
  setup
  # shellcheck source=tests/bin/lib/transcripts.bash
  source "$SOURCE/tests/bin/lib/transcripts.bash"
  chain_model && strings_of_words
  training=("${graph_flags[@]}" --optimizer=natural --learning-rate=0.01 --num-epochs=2
    --minibatch-size=6 --num-threads=1 --valid-feats=ark:feats 0.mdl ark:feats ark:graphs)
  nnet-train --history=one.tsv "${training[@]}" one.mdl
  ranks 2 nnet-train-mpi --history=many.tsv "${training[@]}" many.mdl
  equal "$(agreement one.tsv many.tsv)" same
}

# shellcheck disable=SC2016 # The ranks and the history's pipe have shells of their own.
test_a_killed_rank_ends_the_job_and_other_ranks_resume_it() {
  setup
  training=(--minibatch-size=4 "${training[@]}")
  nnet-train "${training[@]}" one.raw
  # The history is first written just after the first epoch's checkpoint.
  status=0
  ranks 2 sh -c 'echo $$ >"pid.$OMPI_COMM_WORLD_RANK" && exec "$@"' rank nnet-train-mpi \
    --history='| cat >history && kill -KILL "$(cat pid.1)"' "${training[@]}" many.raw || status=$?
  equal "$status" $((128 + 9))
  [[ ! -e many.raw ]]
  ranks 3 nnet-train-mpi --resume "${training[@]}" many.raw 2>log
  equal "$(grep -o 'epoch [0-9]' log | xargs)" 'epoch 2 epoch 3'
  equal "$(agreement one.raw many.raw)" same
}

test_an_error_in_the_ranks_ends_the_job() {
  setup
  sed -i 's/^u7 .*/u7 3/' labels
  fails 'utterance "u7"' ranks 2 nnet-train-mpi "${training[@]}" many.raw
}

# threads COMMAND...: how many threads the first rank takes, when no flag says.
threads() {
  "$@" --verbose=1 --num-epochs=1 0.raw ark:feats ark:labels many.raw 2>log
  grep -Eo '[0-9]+ thread' log | cut -d ' ' -f 1
}

test_ranks_share_the_usable_cores() {
  setup
  needs taskset
  usable=$(threads nnet-train)
  first_core=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
  equal "$(threads ranks 1 nnet-train-mpi)" "$usable"
  equal "$(threads ranks 2 nnet-train-mpi)" $((usable > 1 ? usable / 2 : 1))
  equal "$(threads ranks 1 taskset -c "$first_core" nnet-train-mpi)" 1
}
