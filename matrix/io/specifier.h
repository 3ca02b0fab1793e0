#pragma once

// The parts of Kaldi's rspecifiers and wspecifiers, such as "ark,s,cs:-".

#include <string>
#include <string_view>

namespace nnetkit {

/// Whether `text` is meant as a table: it has "ark" or "scp" among the options before a colon.
bool IsSpecifier(std::string_view text);

/// The parts of an rspecifier or wspecifier, such as "ark,s,cs:-" or "ark,scp:a.ark,a.scp".
struct Specifier {
  static Specifier ForReading(std::string_view rspecifier);
  static Specifier ForWriting(std::string_view wspecifier);

  /// File names, of which only a writer may have both.
  std::string archive;
  std::string script;

  bool text = false;
  bool flush = false;
  bool permissive = false;
  bool once = false;
  bool sorted = false;
  bool called_sorted = false;
};

}  // namespace nnetkit
