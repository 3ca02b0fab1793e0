#pragma once

// Kaldi's decision tree, which gives the pdfs of a phone between its neighbours.

#include <string>
#include <vector>

#include "matrix/io/token-stream.h"

namespace nnetkit {

class Tree {
 public:
  static constexpr int32 kNoPdf = -1;

  /// Refuses a tree that looks beyond the nearest neighbours. Errors name the file.
  explicit Tree(const std::string &rxfilename);
  /// Errors give the cause alone.
  explicit Tree(TokenReader &reader);

  bool LooksRight() const { return center_ + 1 < width_; }
  /// A neighbour of 0 is the end of the utterance.
  int32 Pdf(int32 left, int32 phone, int32 right, int32 pdf_class) const;

 private:
  /// A leaf has no children. A table has a child for each value, and a question one for the values
  /// in `yes`, and one for the rest.
  struct Node {
    int32 key_or_pdf = kNoPdf;  ///< A key is a place in the context, or -1 for the pdf-class.
    bool is_question = false;
    std::vector<int32> yes;
    std::vector<int32> children;
  };

  void Read(TokenReader &reader);
  int32 ReadNode(TokenReader &reader, int32 depth);

  int32 width_ = 0;
  int32 center_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace nnetkit
