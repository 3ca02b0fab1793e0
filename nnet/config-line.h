#pragma once

// Parses a line of a config, an xconfig or an edit into its options.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nnetkit {

/// One line of a config: perhaps a first word, then `key=value` pairs. A value runs to the next
/// key, or is quoted.
class ConfigLine {
 public:
  /// `text` may end in a # comment. Of a key given twice the first holds, as in Kaldi.
  explicit ConfigLine(std::string_view text);

  bool Empty() const { return first_word_.empty() && entries_.empty(); }
  const std::string &FirstWord() const { return first_word_; }

  /// Marks `key` as known and used. T is std::string, bool, int32, float, double,
  /// std::vector<int32> (as in 1,2,3) or a vector of pairs of int32 (as in 1,2;3,4).
  template <class T>
  std::optional<T> Get(std::string_view key);
  template <class T>
  T Require(std::string_view key);

  /// Refuses a key that nobody asked for, naming the nearest one that somebody did.
  void CheckAllUsed() const;

 private:
  struct Entry {
    std::string value;
    bool used = false;
  };

  [[noreturn]] void FailMissing(std::string_view key) const;

  std::string first_word_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::vector<std::string> known_keys_;
};

/// A name starts with a letter or underscore, and may go on with digits, dots and hyphens too.
bool IsValidName(std::string_view name);

}  // namespace nnetkit
