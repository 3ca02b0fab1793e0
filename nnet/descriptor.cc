#include "nnet/descriptor.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/config-line.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

using Kind = Term::Kind;

bool Combines(const Term &term) {
  return term.kind == Kind::kSum || term.kind == Kind::kFailover || term.kind == Kind::kIfDefined;
}

int32 CheckedOffset(int32 offset) {
  if (offset < -kMaxTimeOffset || offset > kMaxTimeOffset) {
    Fail("the offset {} is too large; the limit is {}", offset, kMaxTimeOffset);
  }
  return offset;
}

void CheckDepth(size_t depth) {
  if (depth > kMaxDescriptorDepth) {
    Fail("the descriptor is nested too deeply; the limit is {}", kMaxDescriptorDepth);
  }
}

size_t Depth(const Term &term) {
  size_t deepest = 0;
  for (const Term &arg : term.args) deepest = std::max(deepest, Depth(arg));
  return deepest + (term.kind == Kind::kNode && term.value == 1 ? 0 : 1);
}

void ScaleInPlace(BaseFloat scale, Term &term) {
  if (term.args.empty()) term.value *= scale;
  if (!std::isfinite(term.value)) Fail("a Scale or Const is not finite");
  for (Term &arg : term.args) ScaleInPlace(scale, arg);
}

/// Puts `move` (an Offset, Round or ReplaceIndex without its argument) around `term`.
void MoveInPlace(Term move, Term &term) {
  if (term.kind == Kind::kConst) return;
  if (Combines(term)) {
    for (Term &arg : term.args) MoveInPlace(move, arg);
    return;
  }
  if (move.kind == Kind::kOffset && term.kind == Kind::kOffset) {
    move.number = CheckedOffset(move.number + term.number);
    move.x_offset = CheckedOffset(move.x_offset + term.x_offset);
    term = Term(std::move(term.args[0]));
  }
  if (move.kind == Kind::kOffset && move.number == 0 && move.x_offset == 0) return;
  move.args.push_back(std::move(term));
  term = std::move(move);
}

/// Sum(a, b, c) is Sum(a, Sum(b, c)). A long list is halved first, so that the nesting stays low.
Term SumOf(std::vector<Term> terms) {
  constexpr size_t kLongestChain = kMaxDescriptorDepth / 2;
  if (terms.size() > kLongestChain) {
    const std::move_iterator first(terms.begin()), last(terms.end());
    const auto middle = first + std::ssize(terms) / 2;
    Term sum{.kind = Kind::kSum};
    sum.args.push_back(SumOf({first, middle}));
    sum.args.push_back(SumOf({middle, last}));
    return sum;
  }
  while (terms.size() > 1) {
    Term sum{.kind = Kind::kSum};
    sum.args.assign(std::move_iterator(terms.end() - 2), std::move_iterator(terms.end()));
    terms.pop_back();
    terms.back() = std::move(sum);
  }
  return std::move(terms[0]);
}

/// F(Append(a, b), Append(c, d)) is Append(F(a, c), F(b, d)).
Descriptor Combine(Kind kind, std::string_view name, std::vector<Descriptor> args) {
  Descriptor result(args[0].size(), Term{.kind = kind});
  for (Descriptor &arg : args) {
    if (arg.size() != result.size())
      Fail("the arguments of {} append different numbers of terms", name);
    for (size_t i = 0; i < arg.size(); ++i) {
      if (kind == Kind::kSwitch && (Combines(arg[i]) || arg[i].kind == Kind::kConst)) {
        Fail("Switch cannot hold {}", Quoted(ToString(arg[i])));
      }
      result[i].args.push_back(std::move(arg[i]));
    }
  }
  if (kind == Kind::kSum) {
    for (Term &term : result) term = SumOf(std::move(term.args));
  }
  return result;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(Trim(text)) {}

  Descriptor ParseAll() {
    Descriptor result = Expression();
    if (!rest_.empty()) Fail("unexpected {} after the descriptor", Quoted(rest_));
    for (const Term &term : result) CheckDepth(Depth(term) + 1);
    return result;
  }

 private:
  Descriptor Expression() {
    const std::string_view word = Word();
    if (!Accept('(')) {
      if (!IsValidName(word)) Fail("{} is not a node's name", Quoted(word));
      return {Term{.node = std::string(word)}};
    }
    // A wide Sum is written as nested ones, which must be readable with their arguments.
    CheckDepth(++depth_ / 2);
    Descriptor result = Call(word);
    Expect(')');
    --depth_;
    return result;
  }

  Descriptor Call(std::string_view name) {
    if (name == "Append") return Append();
    if (name == "Sum") return Combine(Kind::kSum, name, Arguments(name, 1, SIZE_MAX));
    if (name == "Switch") return Combine(Kind::kSwitch, name, Arguments(name, 1, SIZE_MAX));
    if (name == "Failover") return Combine(Kind::kFailover, name, Arguments(name, 2, 2));
    if (name == "IfDefined") return Combine(Kind::kIfDefined, name, Arguments(name, 1, 1));
    if (name == "Scale") return Scale();
    if (name == "Const") return Const();
    if (name == "Offset") return Moved(&Parser::Offset);
    if (name == "Round") return Moved(&Parser::Round);
    if (name == "ReplaceIndex") return Moved(&Parser::ReplaceIndex);
    const std::vector<std::string> known = {"Append",    "Sum",         "Switch", "Failover",
                                            "IfDefined", "Scale",       "Const",  "Offset",
                                            "Round",     "ReplaceIndex"};
    Fail("unknown descriptor {}{}", Quoted(name), DidYouMean(name, known));
  }

  std::vector<Descriptor> Arguments(std::string_view name, size_t fewest, size_t most) {
    std::vector<Descriptor> args;
    do {
      args.push_back(Expression());
    } while (Accept(','));
    if (args.size() < fewest || args.size() > most) {
      Fail("{} takes {} argument(s), not {}", name, fewest, args.size());
    }
    return args;
  }

  Descriptor Append() {
    Descriptor result;
    for (Descriptor &arg : Arguments("Append", 1, SIZE_MAX)) {
      std::move(arg.begin(), arg.end(), std::back_inserter(result));
    }
    return result;
  }

  Descriptor Scale() {
    const auto scale = Parse<BaseFloat>(Word());
    Expect(',');
    Descriptor result = Expression();
    for (Term &term : result) ScaleInPlace(scale, term);
    return result;
  }

  Descriptor Const() {
    Term term{.kind = Kind::kConst};
    ScaleInPlace(Parse<BaseFloat>(Word()), term);
    Expect(',');
    term.number = Parse<int32>(Word());
    if (term.number < 1) Fail("the dimension of Const must be positive, got {}", term.number);
    return {term};
  }

  Descriptor Moved(Term (Parser::*parse_move)()) {
    Descriptor result = Expression();
    Expect(',');
    const Term move = (this->*parse_move)();
    for (Term &term : result) MoveInPlace(move, term);
    return result;
  }

  Term Offset() {
    const int32 t = Number();
    return {.kind = Kind::kOffset, .number = t, .x_offset = Accept(',') ? Number() : 0};
  }

  Term Round() {
    const int32 period = Number();
    if (period < 1) Fail("the period of Round must be positive, got {}", period);
    return {.kind = Kind::kRound, .number = period};
  }

  Term ReplaceIndex() {
    const std::string_view index = Word();
    if (index != "t" && index != "x") Fail("ReplaceIndex takes t or x, not {}", Quoted(index));
    Expect(',');
    return {.kind = index == "t" ? Kind::kReplaceT : Kind::kReplaceX, .number = Number()};
  }

  int32 Number() { return CheckedOffset(Parse<int32>(Word())); }

  std::string_view Word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of("(), \t"));
    if (word.empty()) Unexpected("a name or number");
    rest_ = Trim(rest_.substr(word.size()));
    return word;
  }

  bool Accept(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_ = Trim(rest_.substr(1));
    return true;
  }

  void Expect(char mark) {
    if (!Accept(mark)) Unexpected(fmt::format("'{}'", mark));
  }

  [[noreturn]] void Unexpected(std::string_view wanted) const {
    Fail("expected {} in the descriptor, at {}", wanted, rest_.empty() ? "its end" : Quoted(rest_));
  }

  std::string_view rest_;
  size_t depth_ = 0;
};

std::string Joined(const std::vector<Term> &terms) {
  std::string text;
  for (const Term &term : terms) text += (text.empty() ? "" : ", ") + ToString(term);
  return text;
}

}  // namespace

Descriptor ParseDescriptor(std::string_view text) { return Parser(text).ParseAll(); }

std::string ToString(const Descriptor &descriptor) {
  return descriptor.size() == 1 ? Joined(descriptor)
                                : fmt::format("Append({})", Joined(descriptor));
}

std::string ToString(const Term &term) {
  const std::string args = Joined(term.args);
  switch (term.kind) {
    case Kind::kNode:
      return term.value == 1 ? term.node : fmt::format("Scale({}, {})", term.value, term.node);
    case Kind::kConst:
      return fmt::format("Const({}, {})", term.value, term.number);
    case Kind::kSum:
      return fmt::format("Sum({})", args);
    case Kind::kFailover:
      return fmt::format("Failover({})", args);
    case Kind::kIfDefined:
      return fmt::format("IfDefined({})", args);
    case Kind::kSwitch:
      return fmt::format("Switch({})", args);
    case Kind::kOffset:
      if (term.x_offset == 0) return fmt::format("Offset({}, {})", args, term.number);
      return fmt::format("Offset({}, {}, {})", args, term.number, term.x_offset);
    case Kind::kRound:
      return fmt::format("Round({}, {})", args, term.number);
    case Kind::kReplaceT:
    case Kind::kReplaceX:
      break;
  }
  return fmt::format("ReplaceIndex({}, {}, {})", args, term.kind == Kind::kReplaceT ? 't' : 'x',
                     term.number);
}

void ForEachTerm(const Descriptor &descriptor, const std::function<void(const Term &)> &visit) {
  for (const Term &term : descriptor) {
    visit(term);
    ForEachTerm(term.args, visit);
  }
}

void RenameNode(Descriptor &descriptor, const std::string &from, const std::string &to) {
  for (Term &term : descriptor) {
    if (term.node == from) term.node = to;
    RenameNode(term.args, from, to);
  }
}

int32 TermDim(const Term &term, const std::function<int32(const std::string &)> &node_dim) {
  if (term.kind == Kind::kNode) return node_dim(term.node);
  if (term.kind == Kind::kConst) return term.number;
  const int32 dim = TermDim(term.args[0], node_dim);
  for (size_t i = 1; i < term.args.size(); ++i) {
    if (const int32 other = TermDim(term.args[i], node_dim); other != dim) {
      Fail("the arguments of {} have dimensions {} and {}", Quoted(ToString(term)), dim, other);
    }
  }
  return dim;
}

}  // namespace nnetkit
