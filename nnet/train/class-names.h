#pragma once

#include <optional>

#include "matrix/error.h"
#include "matrix/io/symbol-table.h"
#include "matrix/text.h"

namespace nnetkit {

/// The names of --label-table; without one, a class's name is its number.
class ClassNames {
 public:
  explicit ClassNames(const std::string &label_table) {
    if (!label_table.empty()) symbols_.emplace(label_table);
  }

  std::string Name(int32 index) const {
    return symbols_ ? symbols_->Name(index) : std::to_string(index);
  }
  int32 Number(const std::string &name) const {
    if (symbols_) return symbols_->Number(name);
    return InContext("without --label-table, a label is a number",
                     [&] { return Parse<int32>(name); });
  }

 private:
  std::optional<SymbolTable> symbols_;
};

inline void CheckClass(int32 index, int32 num_classes) {
  if (index >= 0 && index < num_classes) return;
  Fail("the label {} is out of range: the network has the classes 0 to {}", index, num_classes - 1);
}

}  // namespace nnetkit
