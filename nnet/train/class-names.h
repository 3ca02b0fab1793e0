#pragma once

// The names of classes and of CTC tokens.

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
  /// The blank of CTC: the class called `name`; if that is empty, the one with a usual name of a
  /// blank, or else class 0.
  int32 Blank(const std::string &name) const {
    if (!name.empty()) {
      const bool is_number = name.find_first_not_of("0123456789") == std::string::npos;
      const bool is_named = !is_number || (symbols_ && symbols_->Has(name));
      return InContext("--blank", [&] { return is_named ? Number(name) : Parse<int32>(name); });
    }
    for (const char *usual : {"<blk>", "<blank>", "<BLK>", "<BLANK>", "<ctc_blank>", "[BLANK]"}) {
      if (symbols_ && symbols_->Has(usual)) return symbols_->Number(usual);
    }
    return 0;
  }

 private:
  std::optional<SymbolTable> symbols_;
};

inline void CheckClass(int32 index, int32 num_classes) {
  if (index >= 0 && index < num_classes) return;
  Fail("the label {} is out of range: the network has the classes 0 to {}", index, num_classes - 1);
}

}  // namespace nnetkit
