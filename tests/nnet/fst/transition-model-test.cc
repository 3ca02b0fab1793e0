#include "nnet/fst/transition-model.h"

#include <catch2/catch.hpp>

#include "matrix/io/token-stream.h"

namespace nnetkit::test {
namespace {

const std::string kChain =
    "<Topology> <TopologyEntry> <ForPhones> 1 3 </ForPhones>\n"
    "<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5\n"
    "</State> <State> 1 </State> </TopologyEntry> </Topology>\n"
    "<Tuples> 2  1 0 0 2  3 0 1 4 </Tuples>\n"
    "<LogProbs> [ 0 -0.7 -0.7 -0.7 -0.7 ] </LogProbs> </TransitionModel> ";
const std::string kPlain =
    "<Topology> <TopologyEntry> <ForPhones> 2 </ForPhones>\n"
    "<State> 0 <PdfClass> 0 <Transition> 1 1 </State>\n"
    "<State> 1 <PdfClass> 1 <Transition> 1 0.75 <Transition> 2 0.25 </State>\n"
    "<State> 2 </State> </TopologyEntry> </Topology> <Triples> 2  2 0 1  2 1 0 </Triples>\n"
    "<LogProbs> [ 0 0 -0.3 -1.4 ] </LogProbs> </TransitionModel> ";

std::vector<int32> Pdfs(const TransitionModel &model) {
  std::vector<int32> pdfs;
  for (int32 id = 1; id <= model.NumTransitionIds(); ++id) pdfs.push_back(model.Pdf(id));
  return pdfs;
}

std::string Bytes(const TransitionModel &model, bool binary) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, binary);
  model.Write(writer);
  return bytes.substr(binary ? 2 : 0);
}

TEST_CASE("A transition model maps transition-ids to pdfs", "[chain]") {
  const TransitionModel chain = TransitionModel::FromBytes(kChain, false);
  CHECK(chain.NumPdfs() == 5);
  CHECK(Pdfs(chain) == std::vector{2, 0, 4, 1});
  CHECK(Pdfs(TransitionModel::FromBytes(kPlain, false)) == std::vector{1, 0, 0});
  CHECK_THROWS_WITH(chain.Pdf(0), Catch::Contains("out of range"));
  CHECK_THROWS_WITH(chain.Pdf(5), Catch::Contains("1 to 4"));
}

TEST_CASE("A transition model survives both forms", "[chain]") {
  const TransitionModel model = TransitionModel::FromBytes(GENERATE(kChain, kPlain), false);
  const bool binary = GENERATE(false, true);
  const TransitionModel copy = TransitionModel::FromBytes(Bytes(model, binary), binary);
  CHECK(Pdfs(copy) == Pdfs(model));
  CHECK(Bytes(copy, !binary) == Bytes(model, !binary));
}

TEST_CASE("A transition model whose parts disagree is refused", "[chain]") {
  const auto with = [](const std::string &from, const std::string &to) {
    return TransitionModel::FromBytes(
        std::string(kChain).replace(kChain.find(from), from.size(), to), false);
  };
  CHECK_THROWS_WITH(with("3 0 1 4", "2 0 1 4"), Catch::Contains("phone 2 has no HMM state 0"));
  CHECK_THROWS_WITH(with("3 0 1 4", "3 0 1 -4"), Catch::Contains("pdf -4"));
  CHECK_THROWS_WITH(with("[ 0 -0.7", "[ 0"), Catch::Contains("4 log-probabilities"));
}

}  // namespace
}  // namespace nnetkit::test
