#pragma once

// Descriptors: the expressions that say what a node reads, such as Append(Offset(a, -1), a).

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

/// One argument of the outermost Append, in Kaldi's normal form: Sum (of two), Failover and
/// IfDefined stand outside the forms that move in time, and Scale is part of the node.
struct Term {
  enum class Kind {
    kNode,       ///< `value` times the output of `node`.
    kConst,      ///< `value` in `number` columns.
    kSum,        //
    kFailover,   //
    kIfDefined,  //
    kSwitch,     //
    kOffset,     ///< By `number` in t and `x_offset` in x.
    kRound,      ///< t, down to a multiple of `number`.
    kReplaceT,   ///< By `number`.
    kReplaceX,   ///< By `number`.
  };

  Kind kind = Kind::kNode;
  std::string node;
  BaseFloat value = 1;
  int32 number = 0;
  int32 x_offset = 0;
  std::vector<Term> args;
};

/// The arguments of the outermost Append.
using Descriptor = std::vector<Term>;

Descriptor ParseDescriptor(std::string_view text);
std::string ToString(const Descriptor &descriptor);
std::string ToString(const Term &term);

/// Visits every term, the nested ones too.
void ForEachTerm(const Descriptor &descriptor, const std::function<void(const Term &)> &visit);
void RenameNode(Descriptor &descriptor, const std::string &from, const std::string &to);

/// The term's width, given each node's. Throws if the arguments of a Sum or the like differ.
int32 TermDim(const Term &term, const std::function<int32(const std::string &)> &node_dim);

}  // namespace nnetkit
