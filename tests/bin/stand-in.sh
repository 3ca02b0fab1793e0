# The host code of the CUDA back end, on the test double in tests/stand-in.

# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

# A model with taps on both its narrow and its wide side, and its output on the CPU in cpu.txt.
set_up() {
  [[ -e $BUILD/stand-in/bin/nnet-compute ]] || skip 'the stand-in GPU needs the CUDA Toolkit'
  PATH=$BUILD/stand-in/bin:$PATH
  make_corpus 8
  {
    layer wide 'TdnnComponent input-dim=2 output-dim=256 time-offsets=-1,0,1' input
    layer relu 'RectifiedLinearComponent dim=256' wide
    layer narrow 'TdnnComponent input-dim=256 output-dim=2 time-offsets=-1,1' relu
    layer s 'LogSoftmaxComponent dim=2' narrow
  } | init 0.raw 2 s
  nnet-compute 0.raw ark:feats.ark ark,t:cpu.txt
}

compute() { nnet-compute --use-gpu=yes "$@" 0.raw ark:feats.ark ark,t:gpu.txt; }
agrees() { compute "$@" && near "$(<gpu.txt)" "$(<cpu.txt)"; }

# long_utterances COUNT: each is a batch of its own, and holds 12345, the mark for STAND_IN_STOP.
long_utterances() {
  awk 'BEGIN { print "["; for (t = 0; t < 50000; t++) print t % 7, 12345; print "]" }' >long.mat
  seq -f 'u%g long.mat' "$1"
}

test_results_equal_those_of_the_cpu() {
  set_up
  STAND_IN_LOG=log agrees
  contains '^launch 0 cuBLAS' log
  for gpu in no yes; do
    nnet-train --use-gpu=$gpu --num-epochs=2 --target-type=alignment --binary=false 0.raw \
      ark:feats.ark ark:alignments $gpu.raw
    nnet-compute $gpu.raw ark:feats.ark ark,t:$gpu.txt
  done
  near "$(<yes.txt)" "$(<no.txt)"
}

test_the_stand_in_shows_a_missing_wait() {
  set_up
  # Failing with the status of success, the call does nothing.
  STAND_IN_FAIL=cudaEventSynchronize:all:0 fails 'the GPU and the CPU disagree' compute
}

test_bf16_rounds_the_gathered_taps_and_their_weights() {
  set_up
  layer a 'TdnnComponent input-dim=1 output-dim=1 time-offsets=0,1 use-bias=false' input | init 1.raw 1 a
  nnet-copy --binary=false 1.raw - | sed '/<LinearParams>/{n;s/.*/1.005859375 0 ]/}' >2.raw
  # Of 8 significant bits, 1 + 3/512 rounds up to 1 + 1/128, and 257 to the even 256.
  echo 'u [ 257 ]' | nnet-compute --use-gpu=yes --precision=bf16 2.raw ark:- ark,t:out
  equal "$(xargs <out)" 'u [ 258 ]'
}

test_workers_allocate_nothing_in_the_steady_state_and_end_without_calls() {
  set_up
  # The stand-in ends a process that calls it after its shutdown.
  long_utterances 40 | STAND_IN_STOP=12345 STAND_IN_LOG=log \
    nnet-compute --use-gpu=yes --num-threads=3 0.raw scp:- ark:/dev/null
  equal "$(grep -c '^free' log)" 0
  # Each of the three may come to need blocks of its own.
  long_utterances 1 | STAND_IN_STOP=12345 STAND_IN_LOG=once \
    nnet-compute --use-gpu=yes --num-threads=1 0.raw scp:- ark:/dev/null
  (($(grep -c '^allocate' log) <= 3 * $(grep -c '^allocate' once)))
}

test_a_large_output_comes_down_in_one_copy() {
  set_up
  long_utterances 1 | sed 's/$/[0:1999]/' >long.scp
  nnet-compute --output-node=wide 0.raw scp:long.scp ark,t:cpu.txt
  STAND_IN_LOG=log nnet-compute --use-gpu=yes --output-node=wide 0.raw scp:long.scp ark,t:gpu.txt
  near "$(tail -n 2 gpu.txt)" "$(tail -n 2 cpu.txt)"
  equal "$(tail -n 3 log | xargs)" 'allocate 2097152 pinned download 2048000 wait 0'
}

test_outputs_that_wait_to_be_written_are_not_on_the_device() {
  set_up
  # The first batch's delivery blocks, while the workers go on to later ones.
  long_utterances 8 | STAND_IN_STOP=12345 STAND_IN_LOG=log \
    nnet-compute --use-gpu=yes --num-threads=2 --output-node=wide 0.raw scp:- 'ark:| sleep 1; cat >/dev/null'
  outputs() { awk -v kind="$1" '$1 == "allocate" && $2 >= 50000 * 256 * 4 && $3 == kind' log | wc -l; }
  (($(outputs pinned) > 2 && $(outputs device) <= 2))
}

test_a_recurrent_batch_is_sized_by_bytes() {
  set_up
  printf '%s\n' 'input name=input dim=2' 'fast-lstm-layer name=a cell-dim=1024' \
    'output-layer name=output dim=2' | nnet-init - lstm.raw
  long_utterances 8 | STAND_IN_STOP=12345 STAND_IN_LOG=log \
    nnet-compute --use-gpu=yes --num-threads=1 lstm.raw scp:- ark:/dev/null
  # All at once, these frames would take over 10 GB.
  awk '$1 == "allocate" { held += $2 } $1 == "free" { held -= $2 } held > 5e9 { exit 1 }' log
}

test_the_size_that_fitted_is_remembered() {
  set_up
  for count in 1 6; do
    long_utterances 1 | awk -v count=$count '{ for (u = 0; u < 100 * count; u++) print u, $2 "[0:499]" }' |
      STAND_IN_STOP=12345 STAND_IN_MIB=24 STAND_IN_LOG=log-$count \
        nnet-compute --use-gpu=yes --num-threads=1 0.raw scp:- ark:/dev/null
  done
  contains '^refuse' log-1
  (($(grep -c '^refuse' log-6) <= $(grep -c '^refuse' log-1) + 2))
}

test_the_build_holds_ptx_for_the_oldest_gpus() {
  set_up
  needs nvcc
  oldest=$(nvcc --list-gpu-arch | grep -Eo "_[7-9].$" | sort | head -n 1)
  contains "^NVCCFLAGS = .* -ccbin=.* -code=compute$oldest," "$BUILD/config.mk"
}

test_cublas_is_opened_with_the_gpu() {
  set_up
  STAND_IN_CUBLAS=12 agrees
  STAND_IN_CUBLAS=none fails 'use-gpu=yes: cannot open cuBLAS' compute
  STAND_IN_CUBLAS=none agrees --use-gpu=optional 2>log
  contains 'using the CPU: cannot open cuBLAS' log
}

test_a_full_gpu_is_called_full_and_can_be_waited_for() {
  set_up
  export STAND_IN_MIB=100 STAND_IN_FAIL=cublasCreate_v2:1:1 # CUBLAS_STATUS_NOT_INITIALIZED
  fails 'busy or full' compute
  agrees --use-gpu=wait 2>log
  contains 'waiting for a GPU' log
}

test_a_cublas_that_cannot_start_on_an_empty_gpu_is_not_waited_for() {
  set_up
  STAND_IN_FAIL=cublasCreate_v2:all:1 fails 'cuBLAS cannot start.*driver' compute --use-gpu=wait
}

test_the_emptiest_gpu_is_chosen_and_the_others_are_let_go() {
  set_up
  STAND_IN_GPUS=5 STAND_IN_LOG=calls agrees --verbose=1 2>log
  equal "$(grep -c ^retain calls) $(grep -c ^release calls)" '5 5'
  contains 'GPU 2, a test double' log
}

test_jobs_that_start_together_each_get_an_exclusive_gpu() {
  set_up
  # Each job holds its GPU until all have said what they got.
  # shellcheck disable=SC2016
  features='ark:until [ $(cat log-* | grep -c "GPU") -ge 4 ]; do sleep 0.05; done; cat feats.ark |'
  for job in 1 2 3 4; do
    STAND_IN_GPUS=4 STAND_IN_EXCLUSIVE=. \
      nnet-compute --use-gpu=yes --verbose=1 0.raw "$features" ark:/dev/null 2>log-$job &
  done
  wait
  equal "$(grep -ho 'GPU [0-9]' log-* | sort | xargs)" 'GPU 0 GPU 1 GPU 2 GPU 3'
}

test_a_batch_that_does_not_fit_is_cut() {
  set_up
  for copy in $(seq 40); do sed "s/^/$copy/" feats.scp; done >many.scp
  nnet-compute 0.raw scp:many.scp ark,t:cpu.txt
  STAND_IN_MIB=4 nnet-compute --use-gpu=yes 0.raw scp:many.scp ark,t:gpu.txt
  near "$(tail -n 99 gpu.txt)" "$(tail -n 99 cpu.txt)"
  STAND_IN_MIB=0 fails 'out of GPU memory' compute
}

test_any_call_that_fails_gives_one_line() {
  set_up
  for call in cuda{GetDeviceCount,SetDevice,FuncGetAttributes,Malloc,MallocHost} \
    cuda{MemcpyAsync,StreamCreateWithFlags,StreamSynchronize} launch \
    cudaEvent{CreateWithFlags,Record,Synchronize} cublas{Create_v2,SetStream_v2,GemmEx_64}; do
    STAND_IN_FAIL=$call:all:13 fails 'stand-in' compute
    equal "$(wc -l <stderr)" 1
  done
}
