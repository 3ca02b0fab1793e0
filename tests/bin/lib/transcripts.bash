# Small data and models for training from transcripts.

# shellcheck source=tests/bin/lib/acoustic.bash
source "$SOURCE/tests/bin/lib/acoustic.bash"
# shellcheck source=tests/bin/lib/networks.bash
source "$SOURCE/tests/bin/lib/networks.bash"

# graph KEY COUNT: the transition-ids of acoustic_model's phone, so many times, after an epsilon.
graph() {
  local state
  printf '%s \n0 1 0 0\n' "$1"
  for ((state = 1; state < 2 * $2; state += 2)); do
    printf '%s %s %s 0\n' $state $state 1 $state $((state + 1)) 2 \
      $((state + 1)) $((state + 1)) 3 $((state + 1)) $((state + 2)) 4
  done
  printf '%s\n\n' $state
}

# A denominator that takes either of two pdfs at each frame.
even_denominator() { printf '%s\n' '0 0 1 1 0.693147' '0 0 2 2 0.693147' 0 >den.fst; }

# strings_of_words: 24 utterances of one to three words, as feats, text, graphs and ivectors; and
# tokens. A word is a high stretch of the first column, and the second column tells which it is.
strings_of_words() {
  awk 'BEGIN {
    srand(1)
    for (u = 0; u < 24; u++) {
      print line = sprintf("u%02d", u), "[" >"feats"
      print line, "[", u % 2, "]" >"ivectors"
      for (w = 0; w <= u % 3; w++) {
        yes = rand() < 0.5
        line = line (yes ? " yes" : " no")
        for (t = 6 + int(rand() * 4); t > 0; t--) print rand() / 4 - 1, rand() / 4 >"feats"
        for (t = 6 + int(rand() * 4); t > 0; t--) print rand() / 4 + 1, 2 * yes - 1 >"feats"
      }
      print "]" >"feats"
      print line >"text"
    }
  }'
  printf '%s\n' '<blank> 0' 'no 1' 'yes 2' >tokens
  local words
  while read -ra words; do graph "${words[0]}" $((${#words[@]} - 1)); done <text >graphs
}

# chain_model: 0.mdl, with an i-vector and an output-xent; and den.fst.
chain_model() {
  acoustic_model && even_denominator
  nnet-init - 0.raw <<'END'
input name=ivector dim=1
input name=input dim=2
relu-batchnorm-dropout-layer name=hidden dim=12 dropout-proportion=0.1 input=Append(-3,0,3,ReplaceIndex(ivector,t,0))
output-layer name=output dim=2 include-log-softmax=false
output-layer name=output-xent dim=2 input=hidden
END
  nnet-am-init transitions 0.raw 0.mdl
  # shellcheck disable=SC2034 # For the tests that call this.
  graph_flags=(--target-type=graph --den-fst=den.fst --frame-subsampling-factor=3 --ivectors=ark:ivectors)
}
