// Parses a tree file, in text or binary, and walks it.

#include "speech/lexicon/tree.h"

#include <algorithm>
#include <array>

#include "matrix/error.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/text.h"

namespace nnetkit {

Tree::Tree(const std::string &rxfilename) {
  ReadTokenFile(rxfilename, [&](TokenReader &reader) { Read(reader); });
}

Tree::Tree(TokenReader &reader) { Read(reader); }

void Tree::Read(TokenReader &reader) {
  reader.Expect("ContextDependency");
  reader.Read(width_);
  reader.Read(center_);
  if (center_ < 0 || center_ > 1 || width_ <= center_ || width_ > center_ + 2) {
    Fail("its context of {} phones reaches beyond the nearest neighbours", width_);
  }
  reader.Expect("ToPdf");
  ReadNode(reader, 0);
  reader.Expect("EndContextDependency");
}

int32 Tree::ReadNode(TokenReader &reader, int32 depth) {
  constexpr int32 kDeepest = 1000;
  if (depth > kDeepest) Fail("it is over {} questions deep", kDeepest);
  const auto index = static_cast<int32>(nodes_.size());
  nodes_.emplace_back();
  Node node;
  const std::string kind = reader.ReadToken();
  if (kind == "NULL") return index;
  if (kind != "CE" && kind != "TE" && kind != "SE")
    Fail("expected a node of a tree, got {}", Quoted(kind));
  reader.Read(node.key_or_pdf);
  if (kind != "CE" && (node.key_or_pdf < -1 || node.key_or_pdf >= width_)) {
    Fail("it asks of the place {} in a context of {}", node.key_or_pdf, width_);
  }
  if (kind == "TE") {
    // In binary the count is unsigned, with another mark than an int32's.
    if (reader.Binary()) ReadRaw<char>(reader.Bytes());
    const int32 count =
        reader.Binary() ? ReadRaw<int32>(reader.Bytes()) : Parse<int32>(reader.ReadToken());
    reader.Expect("(");
    while (std::ssize(node.children) < count) node.children.push_back(ReadNode(reader, depth + 1));
    reader.Expect(")");
    if (node.children.empty()) node.key_or_pdf = kNoPdf;
  } else if (kind == "SE") {
    node.is_question = true;
    reader.Read(node.yes);
    reader.Expect("{");
    node.children = {ReadNode(reader, depth + 1), ReadNode(reader, depth + 1)};
    reader.Expect("}");
  }
  nodes_[index] = std::move(node);
  return index;
}

int32 Tree::Pdf(int32 left, int32 phone, int32 right, int32 pdf_class) const {
  const std::array context = {left, phone, right};
  const Node *node = nodes_.data();
  while (!node->children.empty()) {
    const int32 value = node->key_or_pdf < 0 ? pdf_class : context[node->key_or_pdf + 1 - center_];
    const size_t child = node->is_question ? !std::ranges::binary_search(node->yes, value) : value;
    if (child >= node->children.size()) return kNoPdf;
    node = &nodes_[node->children[child]];
  }
  return node->key_or_pdf;
}

}  // namespace nnetkit
