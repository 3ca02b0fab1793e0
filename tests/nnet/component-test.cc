// What every component must do, checked on each line of component-examples.h.

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>

#include "tests/backends.h"
#include "tests/nnet/component-examples.h"
#include "tests/nnet/component-runner.h"

namespace nnetkit::test {
namespace {

using Layout = ComponentRun::Layout;

/// Distinct values in (-1.5, 1.5), none near 0, so that a small step crosses no kink.
Matrix SpreadValues(int32 rows, int32 cols, uint64 seed) {
  Vector values(int64{rows} * cols);
  const auto size = static_cast<float>(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = (i % 2 == 0 ? 1.5f : -1.5f) * static_cast<float>(i + 2) / (size + 2);
  }
  std::shuffle(values.begin(), values.end(), RandomEngine(seed));
  return Matrix(ConstMatrixView{values.data(), rows, cols, cols});
}

void AddTo(MatrixView values, float alpha, ConstMatrixView step) {
  for (int64 i = 0; i < values.Size(); ++i) values.data[i] += alpha * step.data[i];
}

void AddTo(CuView values, float alpha, ConstMatrixView step) {
  Matrix host = ToHost(values);
  AddTo(host.View(), alpha, step);
  Upload(host, values);
}

double Dot(ConstMatrixView a, ConstMatrixView b) {
  return std::inner_product(a.data, a.data + a.Size(), b.data, 0.0);
}

/// An example with statistics, and with parameters that are not its initial ones.
struct Subject {
  explicit Subject(const ComponentExample &example)
      : example(example), component(ComponentFromConfig(example.config)) {
    if (component->GetSetting("mode") != Setting(std::string("time")))
      lengths.insert(lengths.begin() + 1, 0);
    for (const CuView values : component->Parameters())
      AddTo(values, 0.3f, SpreadValues(values.rows, values.cols, 1));
    if (!CanRun()) return;
    ComponentRun run(*component, lengths, true);
    run.Forward(Input(run, 2));
    run.StoreStats();
  }

  bool CanRun() const { return (component->Properties() & kDistributes) == 0; }

  Matrix Input(const ComponentRun &run, uint64 seed = 3) const {
    Matrix in = SpreadValues(run.InputRows(), run.InputCols(), seed);
    for (int32 r = 0; r < in.NumRows(); ++r) {
      std::copy_backward(example.fixed_columns.begin(), example.fixed_columns.end(),
                         in.Row(r).end());
      for (int32 c = 0; c < std::ssize(example.column_means); ++c)
        in(r, c) += example.column_means[c];
    }
    return in;
  }

  Matrix OutDeriv(const ComponentRun &run) const {
    return SpreadValues(static_cast<int32>(run.frames.size()), component->OutputDim(), 4);
  }

  /// The output, the input's derivative and the gradients, end to end.
  Vector Results(bool training, Layout layout = Layout::kCompact) const {
    ComponentRun run(*component, lengths, training, layout);
    Vector all = ValuesOf(run.Forward(Input(run)));
    const auto append = [&](const Vector &values) {
      all.insert(all.end(), values.begin(), values.end());
    };
    append(ValuesOf(run.Backward(OutDeriv(run))));
    for (const Gradient &gradient : run.gradient) append(ValuesOf(ToHost(gradient.value)));
    return all;
  }

  const ComponentExample &example;
  std::unique_ptr<Component> component;
  std::vector<int32> lengths = {5, 1, 3};
};

template <class Check>
void ForEachExample(Check check) {
  for (const ComponentExample &example : ComponentExamples()) {
    INFO(example.config);
    Subject subject(example);
    check(subject);
  }
}

/// Out of training and in it, for each example that can run by itself.
template <class Check>
void ForEachExampleAndMode(Check check) {
  ForEachExample([&](Subject &subject) {
    if (!subject.CanRun()) return;
    for (const bool training : {false, true}) {
      CAPTURE(training);
      check(subject, training);
    }
  });
}

Vector AllParameters(Component &component) {
  Vector all;
  for (const CuView values : component.Parameters()) {
    const Vector own = ValuesOf(ToHost(values));
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

TEST_CASE("Every type of component has an example") {
  for (const std::string &type : ComponentTypes()) {
    if (type.starts_with("Test")) continue;
    INFO(type);
    CHECK(std::any_of(ComponentExamples().begin(), ComponentExamples().end(),
                      [&](const auto &example) { return example.config.starts_with(type + " "); }));
  }
}

TEST_CASE("Components survive text, binary and Copy") {
  ForEachExample([](Subject &subject) {
    const std::string binary = ComponentBytes(*subject.component, true);
    const std::string text = ComponentBytes(*subject.component, false),
                      info = subject.component->Info();
    const Vector results = subject.CanRun() ? subject.Results(false) : Vector();
    CHECK(info.starts_with(subject.component->Type()));
    for (int32 way = 0; way < 3; ++way) {
      subject.component =
          way == 0 ? subject.component->Copy() : ComponentFromBytes(way == 1 ? text : binary);
      CHECK(ComponentBytes(*subject.component, true) == binary);
      CHECK(subject.component->Info() == info);
      if (subject.CanRun()) CHECK(subject.Results(false) == results);
    }
  });
}

TEST_CASE("Scale and Add act on parameters, and averaging a component with itself keeps it") {
  ForEachExample([](Subject &subject) {
    const Vector parameters = AllParameters(*subject.component);
    const Vector results = subject.CanRun() ? subject.Results(false) : Vector();
    CHECK(NumParameters(*subject.component) == std::ssize(parameters));
    CHECK(parameters.empty() == (subject.component->GetUpdateOptions() == nullptr));

    const std::unique_ptr<Component> original = subject.component->Copy();
    subject.component->Scale(0.25);
    Vector scaled = AllParameters(*subject.component);
    for (float &value : scaled) value *= 4;
    CHECK(scaled == parameters);
    subject.component->Add(0.75, *original);
    CHECK(Distance(AllParameters(*subject.component), parameters) < 1e-6);
    if (subject.CanRun()) CHECK(Distance(subject.Results(false), results) < 1e-5);
    CHECK_THROWS_AS(subject.component->Add(1, *ComponentFromConfig("NoOpComponent dim=77")), Error);
  });
}

TEST_CASE("Components' derivatives match finite differences") {
  constexpr float kStep = 1e-3f;
  ForEachExampleAndMode([](Subject &subject, bool training) {
    ComponentRun run(*subject.component, subject.lengths, training);
    Matrix in = subject.Input(run);
    const Matrix out_deriv = subject.OutDeriv(run);
    run.Forward(in);
    const Matrix in_deriv = run.Backward(out_deriv);

    const auto check_along = [&](auto values, const Matrix &step, const Matrix &deriv) {
      AddTo(values, kStep, step);
      const double above = Dot(run.Forward(in), out_deriv);
      AddTo(values, -2 * kStep, step);
      const double below = Dot(run.Forward(in), out_deriv);
      AddTo(values, kStep, step);
      CHECK(Dot(deriv, step) == Approx((above - below) / (2 * kStep)).epsilon(2e-3).margin(3e-3));
    };
    for (const uint64 seed : {5, 6}) {
      Matrix step = SpreadValues(in.NumRows(), in.NumCols(), seed);
      for (int32 r = 0; r < in.NumRows(); ++r) {
        for (int32 c = in.NumCols() - static_cast<int32>(subject.example.fixed_columns.size());
             c < in.NumCols(); ++c) {
          step(r, c) = 0;
          CHECK(in_deriv(r, c) == 0);
        }
      }
      check_along(in.View(), step, in_deriv);
      const std::vector<CuView> parameters = subject.component->Parameters();
      for (size_t i = 0; i < parameters.size(); ++i) {
        check_along(parameters[i], SpreadValues(parameters[i].rows, parameters[i].cols, seed),
                    ToHost(run.gradient[i].value));
      }
    }
  });
}

TEST_CASE("Backprop adds to gradients, and does without them or the input's derivative") {
  ForEachExampleAndMode([](Subject &subject, bool training) {
    ComponentRun run(*subject.component, subject.lengths, training);
    run.Forward(subject.Input(run));
    const Vector in_deriv = ValuesOf(run.Backward(subject.OutDeriv(run)));
    const std::vector<Gradient> once = run.gradient;
    run.wants_in_deriv = false;
    run.Backward(subject.OutDeriv(run));
    for (size_t i = 0; i < once.size(); ++i) {
      Matrix rest = ToHost(run.gradient[i].value);
      AddTo(rest.View(), -1, ToHost(once[i].value));
      CHECK(Distance(ValuesOf(rest), ValuesOf(ToHost(once[i].value))) < 1e-5);
    }
    run.wants_in_deriv = true;
    run.gradient.clear();
    CHECK(ValuesOf(run.Backward(subject.OutDeriv(run))) == in_deriv);
  });
}

TEST_CASE("Components work in place, and on no rows") {
  ForEachExampleAndMode([](Subject &subject, bool training) {
    CHECK(Distance(subject.Results(training, Layout::kInPlace), subject.Results(training)) < 1e-6);
    ComponentRun run(*subject.component, {}, training);
    run.Forward(subject.Input(run));
    run.Backward(subject.OutDeriv(run));
    for (const Gradient &gradient : run.gradient)
      CHECK(Dot(ToHost(gradient.value), ToHost(gradient.value)) == 0);
    const Vector before = subject.Results(false);
    run.StoreStats();
    CHECK(subject.Results(false) == before);
  });
}

TEST_CASE("Components give the same results on each back end, with gaps between rows") {
  std::vector<Vector> expected;
  ForEachExampleAndMode(
      [&](Subject &subject, bool training) { expected.push_back(subject.Results(training)); });
  OnEachBackend([&] {
    auto next = expected.begin();
    ForEachExampleAndMode([&](Subject &subject, bool training) {
      CHECK(Distance(subject.Results(training, Layout::kStrided), *next++) < 1e-4);
    });
  });
}

TEST_CASE("AsLinearMap and AsColumnMap say what Propagate does") {
  ForEachExample([](Subject &subject) {
    const std::optional<LinearMap> linear = subject.component->AsLinearMap();
    const std::optional<ColumnMap> columns = subject.component->AsColumnMap();
    if (!linear && !columns) return;
    ComponentRun run(*subject.component, subject.lengths);
    Matrix mapped = subject.Input(run);
    const Matrix out = run.Forward(mapped);
    if (linear) mapped = ComponentRun(*NewFixedAffine(*linear), subject.lengths).Forward(mapped);
    for (int32 r = 0; columns && r < mapped.NumRows(); ++r) {
      for (int32 c = 0; c < mapped.NumCols(); ++c)
        mapped(r, c) = mapped(r, c) * columns->scale.at(c) + columns->offset.at(c);
    }
    CHECK(Distance(ValuesOf(mapped), ValuesOf(out)) < 1e-5);
  });
}

/// A damaged file is refused, or else yields a component that runs and can be written.
void ReadDamaged(Subject &subject, const std::string &bytes) {
  try {
    subject.component = ComponentFromBytes(bytes);
    ComponentFromBytes(ComponentBytes(*subject.component, true));
  } catch (const Error &) {
    return;
  }
  const Component &component = *subject.component;
  REQUIRE(std::min(component.InputDim(), component.OutputDim()) > 0);
  if (std::max(component.InputDim(), component.OutputDim()) > 1000 || !subject.CanRun()) return;
  if (!subject.example.fixed_columns.empty() || !subject.example.column_means.empty()) return;
  try {
    subject.Results(true);
  } catch (const SequenceError &) {
    return;
  }
}

TEST_CASE("Files with a wrong number in them are refused or harmless") {
  ForEachExample([](Subject &subject) {
    const std::string text = ComponentBytes(*subject.component, false);
    const std::string binary = ComponentBytes(*subject.component, true);
    for (size_t size = 0; size + 2 < binary.size(); size += 1 + binary.size() / 8) {
      CHECK_THROWS_AS(ComponentFromBytes(binary.substr(0, size)), Error);
    }
    for (size_t at = text.find("> "); at != std::string::npos; at = text.find("> ", at + 1)) {
      const size_t begin = text.find_first_not_of("> [\n", at), end = text.find(' ', begin);
      if (begin == std::string::npos || text[begin] == '<') continue;
      for (const char *number : {"0", "-1", "7", "2147483647", ""}) {
        const std::string damaged = std::string(text).replace(begin, end - begin, number);
        INFO(damaged);
        ReadDamaged(subject, damaged);
      }
    }
  });
}

}  // namespace
}  // namespace nnetkit::test
