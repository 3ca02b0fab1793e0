#pragma once

// Kaldi's symbol tables, such as words.txt.

#include <map>
#include <string>

#include "matrix/view.h"

namespace nnetkit {

/// Names for class numbers, from lines of "name number". Neither may occur twice.
class SymbolTable {
 public:
  explicit SymbolTable(const std::string &rxfilename);

  /// Throws, naming the nearest symbol, if there is none such.
  int32 Number(const std::string &name) const;
  bool Has(const std::string &name) const { return numbers_.contains(name); }
  /// Throws if the number has no name.
  std::string Name(int32 number) const;

 private:
  std::string source_;
  std::map<std::string, int32> numbers_;
  std::map<int32, std::string> names_;
};

}  // namespace nnetkit
