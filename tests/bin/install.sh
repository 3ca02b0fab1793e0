run_make() { MAKEFLAGS='' make -s -C "$SOURCE" BUILD="$BUILD" "$@"; }

# Installs under stage/, and moves the result: nothing in it may depend on where it was put.
install_nnetkit() {
  run_make install DESTDIR="$PWD/stage" PREFIX=/opt/nnetkit >log
  mv stage/opt/nnetkit prefix
  echo 'a [ 1 2 ]' >feats.txt
  cat >user.cc <<'EOF'
#include <nnetkit/matrix/io/table.h>
int main() {
  nnetkit::SequentialReader<nnetkit::Matrix> reader("ark:feats.txt");
  return reader.Next()->value(0, 1) == 2 ? 0 : 1;
}
EOF
}

# compile SOURCE PROGRAM: against the installed library.
compile() {
  # shellcheck disable=SC2046
  ${CXX:-g++} -std=c++20 "$1" -o "$2" \
    $(PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig:${PKG_CONFIG_PATH:-} pkg-config --cflags --libs nnetkit)
}

test_installed_tools_run_and_spare_other_packages() {
  mkdir -p stage/opt/nnetkit/bin
  echo theirs >stage/opt/nnetkit/bin/nnet-copy-feats
  install_nnetkit
  contains 'run ours as "nnetkit copy-feats"' log
  equal "$(<prefix/bin/nnet-copy-feats)" theirs
  equal "$(prefix/bin/nnetkit copy-feats ark:feats.txt ark,t:- | xargs)" 'a [ 1 2 ]'

  equal "$(prefix/bin/nnetkit kaldi-path)" "$(realpath prefix/libexec/nnetkit)"
  prefix/libexec/nnetkit/nnet3-am-info --version

  rm prefix/bin/nnet-copy-feats
  for _ in 1 2; do run_make install PREFIX="$PWD/prefix" >log; done
  equal "$(wc -l <log)" 1
  prefix/bin/nnet-copy-feats ark:feats.txt ark:out
}

test_pkg_config_finds_the_library_and_its_headers_are_complete() {
  install_nnetkit
  (cd prefix/include && find nnetkit -name '*.h' -printf '#include <%p>\n') >>user.cc
  compile user.cc user
  ./user
}

test_cmake_finds_the_library() {
  needs cmake
  install_nnetkit
  cat >CMakeLists.txt <<'EOF'
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(nnetkit 0.1 REQUIRED)
add_executable(user user.cc)
target_link_libraries(user nnetkit::nnetkit)
EOF
  cmake -B out -DCMAKE_PREFIX_PATH="$PWD/prefix"
  MAKEFLAGS='' cmake --build out
  out/user
}

test_a_release_holds_the_sources_and_can_remake_itself() {
  [[ ! -e $SOURCE/.git ]] || needs git
  run_make dist BUILD="$PWD/out"
  tar -xzf out/nnetkit-*.tar.gz
  cd nnetkit-* || return
  [[ -x configure && -f bin/nnetkit.cc && ! -e build ]]
  MAKEFLAGS='' make dist
  diff <(tar -tzf ../out/nnetkit-*.tar.gz | sort) <(tar -tzf build/nnetkit-*.tar.gz | sort)
}

test_configure_names_the_package_of_a_missing_library() {
  PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$PWD fails 'install .*libhwy-dev.* --install-deps' \
    "$SOURCE/configure" --build-dir="$PWD/out"
  fails 'unknown option "--cuda"' "$SOURCE/configure" --cuda
}

test_the_examples_run_against_the_installed_library() {
  install_nnetkit
  for example in embed stream own-component; do compile "$SOURCE/tests/examples/$example.cc" "$example"; done
  printf '%s\n' 'input-node name=input dim=1' 'output-node name=output input=Offset(input, 2)' >plain.config
  prefix/bin/nnet-init plain.config plain.raw
  { echo 'a [' && seq 70 && echo ']'; } >feats.txt
  equal "$(./embed plain.raw ark:feats.txt)" 'a: 70 x 1'
  fails 'missing.raw' ./embed missing.raw ark:feats.txt
  equal "$(./stream plain.raw ark:feats.txt)" 'a: 28 30 10 2'

  printf '%s\n' 'component name=g type=GainComponent dim=1 gain=1.5' 'input-node name=input dim=1' \
    'component-node name=g component=g input=input' 'output-node name=output input=g' >own.config
  equal "$(./own-component own.config own.raw)" 3
}

test_a_c_program_runs_against_the_shared_library() {
  [[ -e $BUILD/lib/libnnetkit.so ]] || skip 'libnnetkit.so is not built'
  install_nnetkit
  diff <(nm -D --defined-only prefix/lib/libnnetkit.so | awk '$2 != "A" { sub(/@.*/, ""); print $3 }' | sort) \
    <(grep -o 'nnetkit_[a-z_]*(' prefix/include/nnetkit.h | tr -d '(' | sort -u)
  readelf -d prefix/lib/libnnetkit.so | contains 'SONAME.*libnnetkit.so.0\]' -
  # shellcheck disable=SC2046
  ${CXX:-g++} -x c -std=c99 -pedantic -Wall -Wextra -Werror "$SOURCE/tests/examples/live.c" -o live \
    $(PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig pkg-config --cflags --libs nnetkit-c) -Wl,-rpath,"$PWD/prefix/lib"
  printf '%s\n' 'input name=input dim=23' 'output name=output input=input@2' | nnet-init - model
  # Half a second of a tone at 4 kHz, which falls in the 18th of 23 mel filters.
  for _ in {1..2000}; do printf '\0\0\0\40\0\0\0\340'; done >tone
  equal "$(./live model --dither=0 <tone | uniq -c | xargs)" '48 17'
  fails 'live: unknown flag "--ditter".*--dither' ./live model --ditter=0
  fails 'live: .*23' ./live model --num-mel-bins=10 <tone
}
