// The walks that read, write and describe a component's fields.

#include "nnet/component-impl.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "nnet/config-line.h"

namespace nnetkit {
namespace {

template <class T, class... Types>
constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

/// Calls `work` with the field's value, if that is of a type that config lines can spell.
template <class Work>
void WithSetting(const Field &field, Work work) {
  std::visit(
      [&]<class T>(T *value) {
        if constexpr (!kIsOneOf<T, Vector, Matrix, CuVector, CuMatrix>) work(*value);
      },
      field.value);
}

bool IsOption(const Field &field) { return field.role == Field::kSetting && !field.name.empty(); }

void CheckField(const Field &field) {
  const std::string_view name = field.name.empty() ? field.token : field.name;
  WithSetting(field, [&]<class T>(const T &value) {
    if constexpr (std::is_arithmetic_v<T>) {
      CheckBounds(name, value, field.bounds);
    } else if constexpr (std::is_same_v<T, std::vector<int32>>) {
      if (value.empty()) Fail("{}: the list is empty", name);
      for (const int32 element : value) CheckBounds(name, element, field.bounds);
    }
  });
}

/// What follows the attempt to read a field, from a config line or a file.
bool Settle(const Field &field, bool found) {
  if (found && field.role != Field::kArray) CheckField(field);
  if (!found && field.presence == Field::kUnlessUsual) {
    WithSetting(field, [&]<class T>(T &value) {
      if constexpr (std::is_arithmetic_v<T>) value = static_cast<T>(field.usual);
    });
  }
  return found;
}

/// Whether files and Info leave the field out.
bool IsOmitted(const Field &field) {
  bool omitted = field.presence == Field::kAlias;
  if (field.presence == Field::kUnlessUsual || field.presence == Field::kFlag) {
    WithSetting(field, [&]<class T>(const T &value) {
      if constexpr (std::is_arithmetic_v<T>) omitted = value == static_cast<T>(field.usual);
    });
  }
  return omitted;
}

std::string Spell(const Field &field) {
  std::string text;
  WithSetting(field, [&]<class T>(const T &value) {
    if constexpr (std::is_same_v<T, std::vector<int32>>) {
      text = fmt::to_string(fmt::join(value, ","));
    } else if constexpr (std::is_same_v<T, IntPairs>) {
      for (const auto &[first, second] : value) {
        text += fmt::format("{}{},{}", text.empty() ? "" : ";", first, second);
      }
    } else {
      text = fmt::to_string(value);
    }
  });
  return text;
}

class ConfigWalk final : public Fields {
 public:
  explicit ConfigWalk(ConfigLine &line) : line_(line) {}

 private:
  bool Visit(const Field &field) override {
    if (!IsOption(field)) return false;
    bool found = false;
    WithSetting(field, [&]<class T>(T &value) {
      std::optional<T> given = field.presence == Field::kRequired ? line_.Require<T>(field.name)
                                                                  : line_.Get<T>(field.name);
      found = given.has_value();
      if (given) value = *std::move(given);
    });
    return Settle(field, found);
  }

  ConfigLine &line_;
};

class ReadWalk final : public Fields {
 public:
  explicit ReadWalk(TokenReader &reader) : reader_(reader) {}
  TokenReader *Reader() override { return &reader_; }

 private:
  bool Visit(const Field &field) override {
    if (field.token.empty()) return false;
    if (field.token != kSameToken) {
      if (field.presence == Field::kRequired) reader_.Expect(field.token);
      found_ = field.presence == Field::kRequired || reader_.Accept(field.token);
    }
    if (field.presence == Field::kFlag) {
      *std::get<bool *>(field.value) = found_;
    } else if (found_) {
      InContext(field.token == kSameToken ? field.name : field.token,
                [&] { std::visit([&](auto *value) { Read(*value); }, field.value); });
    }
    return Settle(field, found_);
  }

  template <class T>
  void Read(T &value) {
    reader_.Read(value);
  }
  void Read(std::string &value) { value = reader_.ReadToken(); }
  void Read(CuVector &value) { value = CuVector(ReadField<Vector>(reader_)); }
  void Read(CuMatrix &value) { value = CuMatrix(ReadField<Matrix>(reader_).View()); }

  TokenReader &reader_;
  bool found_ = false;
};

class WriteWalk final : public Fields {
 public:
  explicit WriteWalk(TokenWriter &writer) : writer_(writer) {}
  TokenWriter *Writer() override { return &writer_; }

 private:
  bool Visit(const Field &field) override {
    if (field.token.empty() || IsOmitted(field)) return false;
    if (field.token != kSameToken) writer_.WriteToken(field.token);
    if (field.presence != Field::kFlag) {
      std::visit([&](const auto *value) { Write(*value); }, field.value);
    }
    return false;
  }

  template <class T>
  void Write(const T &value) {
    writer_.Write(value);
  }
  void Write(const std::string &value) { writer_.WriteToken(value); }
  void Write(const CuVector &value) { writer_.Write(value.ToHost()); }
  void Write(const CuMatrix &value) { writer_.Write(HostMirror(value).View()); }

  TokenWriter &writer_;
};

class InfoWalk final : public Fields {
 public:
  std::string text;

 private:
  bool Visit(const Field &field) override {
    if (field.role == Field::kParameter) DescribeParameter(field);
    if (field.token == "<ValueAvg>") DescribeAverage("value-avg", field);
    if (field.token == "<DerivAvg>") DescribeAverage("deriv-avg", field);
    if (field.token == "<OderivRms>") DescribeAverage("oderiv-rms", field);
    if (IsOption(field) && !IsOmitted(field) && !IsInHeading(field.name)) {
      constexpr size_t kLongest = 100;
      const std::string value = Spell(field);
      text += fmt::format(", {}={:.{}}{}", field.name, value, kLongest,
                          value.size() > kLongest ? "..." : "");
    }
    return false;
  }

  static bool IsInHeading(std::string_view name) {
    return name == "dim" || name == "input-dim" || name == "output-dim" || name == "learning-rate";
  }

  void DescribeAverage(std::string_view name, const Field &field) {
    Vector *const *values = std::get_if<Vector *>(&field.value);
    if (values == nullptr || (*values)->empty() || !(*field.count > 0)) return;
    text += fmt::format(", {}={}", name, Summary(**values));
  }

  void DescribeParameter(const Field &field) {
    const HostMirror mirror(ParameterView(field));
    const ConstMatrixView values = mirror.View();
    if (values.Empty()) return;
    double squares = 0;
    for (int64 i = 0; i < values.Size(); ++i) squares += double{values.data[i]} * values.data[i];
    const double rms = std::sqrt(squares / static_cast<double>(values.Size()));
    text += fmt::format(", {}-rms={:.4g}", field.name, rms);
  }
};

/// Finds one option.
class OptionWalk final : public Fields {
 public:
  explicit OptionWalk(std::string_view name) : name_(name) {}

  std::optional<Setting> setting;

 private:
  bool Visit(const Field &field) override {
    if (IsOption(field) && field.name == name_ && field.presence != Field::kAlias)
      WithSetting(field, [&](const auto &value) { setting = value; });
    return false;
  }

  std::string_view name_;
};

}  // namespace

void ComponentBase::InitFromConfig(ConfigLine &line, RandomEngine &random) {
  ConfigWalk walk(line);
  ListFields(walk);
  Initialize(line, random);
  Finish();
}

void ComponentBase::Read(TokenReader &reader) {
  ReadWalk walk(reader);
  ListFields(walk);
  reader.Expect(fmt::format("</{}>", Type()));
  Finish();
}

void ComponentBase::Write(TokenWriter &writer) const {
  WriteWalk walk(writer);
  writer.WriteToken(fmt::format("<{}>", Type()));
  Walk(walk);
  writer.WriteToken(fmt::format("</{}>", Type()));
}

std::string ComponentBase::Info() const {
  InfoWalk walk;
  walk.text = fmt::format("{}{}", Type(), InfoDims());
  if (Properties() & kUpdatable) {
    walk.text += fmt::format(", learning-rate={:g}", update_.learning_rate);
  }
  Walk(walk);
  return walk.text;
}

std::string ComponentBase::InfoDims() const {
  return fmt::format(", input-dim={}, output-dim={}", InputDim(), OutputDim());
}

std::string SameDimComponent::InfoDims() const { return fmt::format(", dim={}", dim_); }

UpdateOptions *ComponentBase::GetUpdateOptions() {
  return Properties() & kUpdatable ? &update_ : nullptr;
}

std::optional<Setting> ComponentBase::GetSetting(std::string_view name) const {
  OptionWalk walk(name);
  Walk(walk);
  return walk.setting;
}

void ComponentBase::ListUpdateOptions(Fields &fields) {
  fields.UnlessUsual("learning-rate-factor", "<LearningRateFactor>", &update_.learning_rate_factor,
                     1, kNonNegative);
  fields.UnlessUsual("", "<IsGradient>", &is_gradient_, 0);
  fields.UnlessUsual("max-change", "<MaxChange>", &update_.max_change, 0, kNonNegative);
  fields.UnlessUsual("l2-regularize", "<L2Regularize>", &update_.l2_regularize, 0, kNonNegative);
  fields.Optional("learning-rate", "<LearningRate>", &update_.learning_rate, kNonNegative);
}

void ComponentBase::Walk(Fields &fields) const {
  const_cast<ComponentBase *>(this)->ListFields(fields);
}

std::string Summary(ConstVectorView values) {
  constexpr std::array kPercents = {0, 1, 2, 5, 10, 20, 50, 80, 90, 95, 98, 99, 100};
  Vector sorted(values.begin(), values.end());
  std::ranges::sort(sorted,
                    [](float a, float b) { return std::isnan(b) ? !std::isnan(a) : a < b; });
  std::string percents, percentiles;
  for (const int percent : kPercents) {
    const std::string_view before = percent == 0 ? "" : percent == 10 || percent == 95 ? " " : ",";
    percents += fmt::format("{}{}", before, percent);
    percentiles += fmt::format("{}{:.2g}", before, sorted[(sorted.size() - 1) * percent / 100]);
  }
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return fmt::format("[percentiles({})=({}), mean={:.3g}, stddev={:.3g}]", percents, percentiles,
                     mean, std::sqrt(squares / count));
}

}  // namespace nnetkit
