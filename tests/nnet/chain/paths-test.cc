// The recursions of sequence training, against lists of all paths through small random graphs.

#include <catch2/catch.hpp>
#include <cmath>
#include <functional>

#include "matrix/io/input.h"
#include "matrix/threads.h"
#include "nnet/chain/ctc.h"
#include "nnet/chain/mmi.h"
#include "nnet/fst/fst-operations.h"
#include "tests/backends.h"
#include "tests/nnet/networks.h"

namespace nnetkit::test {
namespace {

constexpr int32 kPdfs = 3;

/// State 0 has a loop and is final, so there are paths of every length.
Fst RandomGraph(int32 states, RandomEngine &random) {
  const auto below = [&](int32 count) { return static_cast<int32>(random() % count); };
  const auto cost = [&] { return static_cast<BaseFloat>(below(20)) / 10; };
  std::vector<Fst::Arc> arcs = {{0, 0, 1, cost()}};
  std::vector<BaseFloat> final_costs;
  for (int32 s = 0; s < states; ++s) {
    for (int32 i = 0; i < 2; ++i) arcs.push_back({s, below(states), 1 + below(kPdfs), cost()});
    final_costs.push_back(s == 0 || below(2) == 0 ? cost() : Fst::kNotFinal);
  }
  KeepCheapestOfParallelArcs(arcs);
  return {0, final_costs, arcs};
}

/// The sum over the paths from `state` through all rows. With `jumps`, a path may first jump to
/// each state with that weight, and ends anywhere.
double AllPaths(const Fst &fst, int32 state, ConstMatrixView scores, const Vector &jumps = {}) {
  const auto without_jump = [&](int32 from) {
    if (scores.rows == 0) return jumps.empty() ? std::exp(-double{fst.FinalCosts()[from]}) : 1;
    double sum = 0;
    for (const Fst::Arc &arc : fst.ArcsFrom(from)) {
      sum += std::exp(double{scores(0, arc.label - 1)} - arc.cost) *
             AllPaths(fst, arc.to, scores.RowRange(1, scores.rows - 1), jumps);
    }
    return sum;
  };
  double sum = without_jump(state);
  for (int32 s = 0; s < std::ssize(jumps); ++s) sum += jumps[s] * without_jump(s);
  return sum;
}

double LogOfAllLeakyPaths(const Denominator &denominator, ConstMatrixView scores, BaseFloat leak) {
  Vector jumps = denominator.Initial();
  for (BaseFloat &jump : jumps) jump *= leak;
  double sum = 0;
  for (int32 s = 0; s < std::ssize(jumps); ++s)
    sum += denominator.Initial()[s] * AllPaths(denominator.GetFst(), s, scores, jumps);
  return std::log(sum);
}

Matrix NumericalDerivative(Matrix at, const std::function<double(const Matrix &)> &function) {
  constexpr BaseFloat kStep = 1.0f / 128;
  Matrix deriv(at.NumRows(), at.NumCols());
  for (int32 r = 0; r < at.NumRows(); ++r) {
    for (int32 c = 0; c < at.NumCols(); ++c) {
      const BaseFloat value = std::exchange(at(r, c), at(r, c) + kStep);
      const double above = function(at);
      at(r, c) = value - kStep;
      deriv(r, c) = static_cast<BaseFloat>((above - function(at)) / (2 * kStep));
      at(r, c) = value;
    }
  }
  return deriv;
}

/// What all paths give for sequences that lie end to end.
struct Expected {
  explicit Expected(const std::vector<int32> &lengths, RandomEngine &random,
                    const std::function<double(size_t, ConstMatrixView)> &log_sum)
      : scores(Gaussian(std::accumulate(lengths.begin(), lengths.end(), 0), kPdfs, random)),
        deriv(scores) {
    for (int32 row = 0; const int32 length : lengths) {
      const Matrix own(scores.View().RowRange(row, length));
      const auto of_own = [&, n = totals.size()](const Matrix &at) { return log_sum(n, at); };
      totals.push_back(of_own(own));
      CopyMatrix(NumericalDerivative(own, of_own), deriv.View().RowRange(row, length));
      sequences.push_back({row, row + length});
      row += length;
    }
  }

  /// Runs `sum` everywhere, on matrices with gaps between their rows.
  void Check(const std::function<void(CuConstView, CuSpan<double>, CuView)> &sum) const {
    Everywhere([&] {
      CuMatrix both(scores.NumRows(), 2 * kPdfs + 1);
      const CuView in = both.View().ColRange(1, kPdfs);
      const CuView out = both.View().ColRange(1 + kPdfs, kPdfs);
      Upload(scores, in);
      for (const CuView posteriors : {CuView(), out}) {
        CuArray<double> sums(std::ssize(totals));
        sum(in, sums, posteriors);
        CHECK_THAT(sums.ToHost(), Catch::Matchers::Approx(totals).margin(1e-5));
      }
      CHECK(Distance(ToHost(out), deriv) < 1e-4);
    });
  }

  Matrix scores;
  Matrix deriv;
  std::vector<IndexRange> sequences;
  std::vector<double> totals;
};

TEST_CASE("The numerator is the sum over all paths", "[chain]") {
  RandomEngine random(GENERATE(1, 2, 3));
  const std::vector<int32> lengths = {5, 1, 3};
  const std::vector<Fst> fsts = {RandomGraph(5, random), RandomGraph(1, random),
                                 RandomGraph(3, random)};
  const Expected expected(lengths, random, [&](size_t n, ConstMatrixView scores) {
    return std::log(AllPaths(fsts[n], 0, scores));
  });
  std::vector<SequenceGraph> graphs(fsts.size());
  for (size_t n = 0; n < fsts.size(); ++n) graphs[n] = {&fsts[n], lengths[n]};
  expected.Check([&](CuConstView in, CuSpan<double> totals, CuView out) {
    SumOverPaths(graphs, in, totals, 1, out);
  });
}

TEST_CASE("The denominator is the sum over all paths, with their jumps", "[chain]") {
  const auto [count, leak] = GENERATE(std::pair(1, 0.3f), std::pair(5, 0.0f), std::pair(19, 0.1f));
  RandomEngine random(count);
  const Fst fst = RandomGraph(3, random);
  const Denominator on_host(fst, kPdfs);
  std::vector<int32> lengths(count);
  for (int32 n = 0; n < count; ++n) lengths[n] = 3 - n % 3;
  const Expected expected(lengths, random, [&, leak = leak](size_t, ConstMatrixView scores) {
    return LogOfAllLeakyPaths(on_host, scores, leak);
  });
  expected.Check([&, leak = leak](CuConstView in, CuSpan<double> totals, CuView out) {
    Denominator(fst, kPdfs).SumOverPaths(in, expected.sequences, leak, totals, 1, out);
  });
}

TEST_CASE("The denominator has the same bits on any number of threads", "[chain][threads]") {
  RandomEngine random(0);
  const Denominator denominator(RandomGraph(30, random), kPdfs);
  std::vector<IndexRange> sequences(40);
  for (int32 n = 0; n < 40; ++n) sequences[n] = {7 * n, 7 * n + 7};
  const CuMatrix scores(Gaussian(280, kPdfs, random));
  const auto on = [&](int32 threads) {
    const ThreadScope scope({threads});
    CuMatrix posteriors(280, kPdfs);
    CuArray<double> totals(40);
    denominator.SumOverPaths(scores, sequences, 0.1f, totals, 1, posteriors);
    return ToHost(posteriors);
  };
  CHECK(Distance(on(1), on(5)) == 0);
}

TEST_CASE("CTC is the sum over all paths that spell the transcript", "[chain]") {
  const std::vector<std::vector<int32>> transcripts = {{1, 1, 2}, {}, {2, 1}, {2, 2}};
  const std::vector<int32> lengths = {5, 2, 4, 3};
  RandomEngine random(0);
  const Expected expected(lengths, random, [&](size_t n, ConstMatrixView scores) {
    double sum = 0;
    for (int32 path = 0; path < std::pow(kPdfs, scores.rows); ++path) {
      std::vector<int32> spelt;
      double score = 0;
      for (int32 t = 0, rest = path, last = 0; t < scores.rows; ++t, rest /= kPdfs) {
        score += scores(t, rest % kPdfs);
        if (std::exchange(last, rest % kPdfs) != rest % kPdfs && last != 0) spelt.push_back(last);
      }
      if (spelt == transcripts[n]) sum += std::exp(score);
    }
    return std::log(sum);
  });
  std::vector<Fst> fsts(lengths.size());
  std::vector<SequenceGraph> graphs(lengths.size());
  for (size_t n = 0; n < fsts.size(); ++n) {
    fsts[n] = CtcGraph(transcripts[n]);
    graphs[n] = {&fsts[n], lengths[n]};
    CHECK(ShortestLength(fsts[n]) == FewestCtcFrames(transcripts[n]));
  }
  expected.Check([&](CuConstView in, CuSpan<double> totals, CuView out) {
    SumOverPaths(graphs, in, totals, 1, out);
  });
  CHECK(Spelling(std::vector{0, 1, 1, 0, 1, 2, 2}) == std::vector{1, 1, 2});
  CHECK(EditDistance(std::vector{1, 2, 3, 4}, std::vector{2, 5, 4, 4}) == 3);
}

TEST_CASE("A normalised numerator has the denominator's weights", "[chain]") {
  RandomEngine random(4);
  // Each state is entered with a label of its own, so no two first arcs merge.
  const Denominator denominator({0, {0.5f, 1}, {{0, 1, 1, 0.7f}, {1, 0, 2, 0.9f}, {1, 1, 3, 1.2f}}},
                                kPdfs);
  const Fst anything =
      WithoutEpsilons({0, {0, Fst::kNotFinal}, {{0, 1, 0}, {1, 0, 1}, {1, 0, 2}, {1, 0, 3}}});
  const Matrix scores = Gaussian(4, kPdfs, random);
  CHECK(std::log(AllPaths(denominator.Normalize(anything), 0, scores)) ==
        Approx(LogOfAllLeakyPaths(denominator, scores, 0)));
  const Fst two_ones = {0, {Fst::kNotFinal, Fst::kNotFinal, 0}, {{0, 1, 1}, {1, 2, 1}}};
  CHECK(denominator.Normalize(two_ones).NumStates() == 0);
  CHECK(HasPathOfLength(two_ones, 2));
  CHECK(!HasPathOfLength(two_ones, 3));
}

TEST_CASE("The derivative of MMI is that of its objective and penalties", "[chain]") {
  RandomEngine random(5);
  const Fst den_fst = RandomGraph(4, random);
  const Fst numerator = RandomGraph(3, random);
  Matrix scores = Gaussian(4, kPdfs, random);
  const Vector row_weights = {1, 0.5f, 0, 2};
  const std::vector<IndexRange> sequences = {{0, 2}, {2, 4}};
  const std::vector<SequenceGraph> numerators = {{&numerator, 4}};
  OnEachBackend([&] {
    const Denominator denominator(den_fst, kPdfs);
    const auto compute = [&](const Matrix &at, BaseFloat out_of_range = 0) {
      const CuMatrix output(at);
      return ComputeMmi({0.1f, 0.5f, 0.2f, out_of_range}, denominator,
                        {output, output, sequences, numerators, 3, row_weights}, true);
    };
    Matrix deriv = NumericalDerivative(scores, [&](const Matrix &at) {
      const MmiResult result = compute(at);
      return result.objective + result.l2_term;
    });
    const MmiResult result = compute(scores);
    const Matrix xent_deriv = ToHost(result.xent_deriv);
    for (int32 r = 0; r < 4; ++r) {
      for (BaseFloat &value : deriv.Row(r)) value *= row_weights[r];
      CHECK(xent_deriv(r, 0) + xent_deriv(r, 1) + xent_deriv(r, 2) ==
            Approx(3 * 0.5 * row_weights[r]));
    }
    CHECK(Distance(ToHost(result.deriv), deriv) < 1e-3);

    Matrix far = scores;
    far(0, 1) = -34;
    CHECK(ToHost(compute(far, 0.25f).deriv)(0, 1) - ToHost(compute(far).deriv)(0, 1) == Approx(1));
    far(1, 1) = NAN;
    CHECK(!compute(far).IsFinite());
  });
}

TEST_CASE("An FST is read as text, and faults in it are named", "[chain]") {
  const auto read = [](const std::string &bytes) {
    Input input = Input::FromBytes(bytes);
    Fst fst;
    ReadValue(input, fst);
    return fst;
  };
  const Fst fst = read("1 0 2 2 0.5\r\n0\t0\t1\t1\r\n0 0.25");
  CHECK(fst.Start() == 1);
  CHECK(fst.FinalCosts() == std::vector{0.25f, Fst::kNotFinal});
  CHECK(fst.ArcsFrom(1)[0].cost == 0.5f);
  CHECK_THROWS_WITH(read("0 1 2 2 0.5 7\n"), Catch::Contains("neither an arc nor a final state"));
  CHECK_THROWS_WITH(read("0 2000000000 1 1\n"), Catch::Contains("too few lines"));
  CHECK_THROWS_WITH(read("0 0 1 1 nan\n"), Catch::Contains("weight nan"));
  CHECK_THROWS_WITH(read("<Nnet3>"), Catch::Contains("not an FST"));
  CHECK_THROWS_WITH(Denominator(fst, 1), Catch::Contains("label 2"));
}

}  // namespace
}  // namespace nnetkit::test
