#include "matrix/io/symbol-table.h"

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/table-values.h"
#include "matrix/text.h"

namespace nnetkit {

SymbolTable::SymbolTable(const std::string &rxfilename) : source_(rxfilename) {
  ForEachLine(Input(rxfilename), [&](std::string_view line) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() != 2) Fail("expected a name and a number, got {}", Quoted(line));
    CheckWord(words[0], "name");
    const auto number = Parse<int32>(words[1]);
    if (number < 0) Fail("the number of {} is negative", Quoted(words[0]));
    if (!numbers_.emplace(words[0], number).second) Fail("{} occurs twice", Quoted(words[0]));
    if (!names_.emplace(number, words[0]).second) Fail("the number {} occurs twice", number);
  });
  if (names_.empty()) Fail("{}: the symbol table is empty", source_);
}

int32 SymbolTable::Number(const std::string &name) const {
  if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
  Fail("{} is not in {}{}", Quoted(name), source_,
       DidYouMean(name, names_, [](const auto &entry) { return entry.second; }));
}

std::string SymbolTable::Name(int32 number) const {
  const auto found = names_.find(number);
  if (found == names_.end()) Fail("{} has no name for the number {}", source_, number);
  return found->second;
}

}  // namespace nnetkit
