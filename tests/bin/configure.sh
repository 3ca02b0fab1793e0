# configure_with ARGUMENT...: into a build folder here, with the doubles in ./doubles first on PATH.
configure_with() {
  chmod +x doubles/*
  PATH=$PWD/doubles:$PATH "$SOURCE/configure" --build-dir="$PWD/build" "$@"
}

# shellcheck disable=SC2016
test_a_gpu_that_is_newer_than_the_toolkit_gets_ptx() {
  mkdir doubles
  printf '#!/bin/sh\necho 12.0\n' >doubles/nvidia-smi
  printf '#!/bin/sh\n%s\n' 'case "$*" in --list-gpu-arch) printf "compute_%s\n" 60 70 90;;
    --version) echo V12.0;; *sm_120*) exit 1;; esac' >doubles/nvcc
  configure_with --use-cuda=yes >log
  contains 'newer than the toolkit' log
  contains '^NVCCFLAGS = .*-code=compute_70,sm_70 ' build/config.mk
  fails 'does not know 120' configure_with --use-cuda=yes --cuda-arch=120
}

test_an_old_libsndfile_is_not_used() {
  mkdir doubles
  printf 'Name: sndfile\nDescription: old\nVersion: 1.0.31\nLibs: -lsndfile\n' >doubles/sndfile.pc
  PKG_CONFIG_PATH=$PWD/doubles configure_with --use-cuda=no >log
  contains 'libsndfile .*1.1.0 or later' log
  equal "$(grep -c HAVE_AUDIO build/config.mk)" 0
}
