# Faults in the sources that this machine's compiler and libraries let pass.

sources() { find "$SOURCE"/{matrix,cudamatrix,nnet,speech,bindings,bin} "$@" -name '*.h' -o -name '*.cc'; }

# From fmt 11 on, fmt/format.h no longer has fmt::join.
test_each_user_of_fmt_join_includes_its_header() {
  sources "$SOURCE/tests" | xargs -d '\n' grep -l 'fmt::join' >users
  [[ -s users ]]
  equal "$(xargs -d '\n' grep -L '<fmt/ranges.h>' <users)" ''
}

# The linker would keep one type's inline functions for both, and say nothing.
# shellcheck disable=SC2016
test_no_two_types_have_one_name() {
  sources | xargs -d '\n' awk '
    FNR == 1 { depth = 0 }
    /^namespace .*\{$/ { ++depth; scope[depth] = scope[depth - 1] "::" ($2 == "{" ? FILENAME : $2) }
    /^\}  \/\/ namespace/ { --depth }
    /^(struct|class) [A-Za-z0-9_]+ .*\{/ { print scope[depth] "::" $2 }' >types
  contains '^::nnetkit::Utterance$' types
  equal "$(sort types | uniq -d)" ''
}
