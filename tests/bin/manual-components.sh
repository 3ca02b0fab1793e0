# The manual's pages on components.

# Each example line is put in a network of its own, which runs on three frames of zeros.
test_component_examples_run() {
  local line name dim count=0
  while read -r line; do
    name=$(sed -E 's/^component name=([^ ]+).*/\1/' <<<"$line")
    printf '%s\n' "input-node name=input dim=1" "$line" "output-node name=output input=input" |
      nnet-init - alone.raw
    dim=$(nnet-info alone.raw | grep -m1 '^component ' | grep -Eo '( |-)dim=[0-9]+' | head -n1 | cut -d= -f2)
    printf '%s\n' "input-node name=input dim=$dim" "$line" \
      "component-node name=node component=$name input=input" "output-node name=output input=node" |
      nnet-init - model.raw
    awk -v dim="$dim" 'BEGIN {
      printf "a ["; for (i = 0; i < 3 * dim; i++) printf "%s 0", i % dim ? "" : "\n"; print " ]" }' >in.ark
    nnet-compute model.raw ark:in.ark ark,t:out.ark
    contains '^a +\[' out.ark
    count=$((count + 1))
  done < <(grep -h '^    component ' "$SOURCE/docs/components.md" "$SOURCE/docs/operators.md")
  ((count >= 20))
}

test_every_component_type_is_in_the_manual() {
  local types type
  cat "$SOURCE/docs/components.md" "$SOURCE/docs/operators.md" >manual
  types=$(grep -Eo 'class [A-Za-z]+Component>' "$SOURCE/nnet/components/base/component.cc" | sed -E 's/class |Component>//g')
  (($(wc -w <<<"$types") >= 50))
  for type in $types; do contains "\\b$type\\b" manual; done
}
