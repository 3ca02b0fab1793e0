// Scale and Add, over the parameters and statistics that a component lists.

#include <algorithm>
#include <cmath>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "nnet/component-impl.h"

namespace nnetkit {
namespace {

class Collector final : public Fields {
 public:
  explicit Collector(bool updatable) : updatable_(updatable) {}

  std::vector<Field> arrays;
  std::vector<Field> sums;

 private:
  bool Visit(const Field &field) override {
    if (field.role == Field::kSetting || field.role == Field::kArray) return false;
    if (field.role == Field::kParameter && !updatable_) return false;
    (field.role == Field::kSum ? sums : arrays).push_back(field);
    return false;
  }

  bool updatable_;
};

VectorView Averages(const Field &field) {
  if (const auto *vector = std::get_if<Vector *>(&field.value)) return **vector;
  const MatrixView matrix = std::get<Matrix *>(field.value)->View();
  return {matrix.data, static_cast<size_t>(matrix.Size())};
}

double GetSum(const Field &field) {
  if (const auto *whole = std::get_if<int32 *>(&field.value)) return **whole;
  if (const auto *real = std::get_if<float *>(&field.value)) return **real;
  return *std::get<double *>(field.value);
}

void SetSum(const Field &field, double sum) {
  if (const auto *whole = std::get_if<int32 *>(&field.value)) {
    **whole = static_cast<int32>(std::fmin(std::fmax(sum, INT32_MIN), INT32_MAX));
  } else if (const auto *real = std::get_if<float *>(&field.value)) {
    **real = static_cast<float>(sum);
  } else {
    *std::get<double *>(field.value) = sum;
  }
}

/// An empty vector stands for statistics that were never gathered.
void PoolAverages(const Field &to, double alpha, const Field &from) {
  const ConstVectorView theirs = Averages(from);
  if (theirs.empty()) return;
  if (const auto *vector = std::get_if<Vector *>(&to.value); vector && (*vector)->empty()) {
    (*vector)->resize(theirs.size());
  }
  const VectorView ours = Averages(to);
  if (ours.size() != theirs.size()) {
    Fail("{} has {} values in one component and {} in the other", to.token, ours.size(),
         theirs.size());
  }
  const double total = *to.count + alpha * *from.count;
  const double our_share = total == 0 ? 0 : *to.count / total;
  const double their_share = total == 0 ? 0 : 1 - our_share;
  for (size_t i = 0; i < ours.size(); ++i) {
    const double a = ours[i], b = theirs[i];
    ours[i] = static_cast<BaseFloat>(
        to.role == Field::kMean
            ? our_share * a + their_share * b
            : std::sqrt(std::max(0.0, our_share * a * a + their_share * b * b)));
  }
}

void AddParameter(const Field &to, BaseFloat alpha, const Field &from) {
  const CuView ours = ParameterView(to), theirs = ParameterView(from);
  if (ours.rows != theirs.rows || ours.cols != theirs.cols) {
    Fail("{} is {} x {} in one component and {} x {} in the other", to.name, ours.rows, ours.cols,
         theirs.rows, theirs.cols);
  }
  cu::Run(cu::Axpby{.alpha = alpha, .in = theirs, .beta = 1, .out = ours});
}

}  // namespace

std::vector<Field> ComponentBase::Addends() const {
  Collector collector(Properties() & kUpdatable);
  Walk(collector);
  std::vector<Field> fields = std::move(collector.arrays);
  fields.insert(fields.end(), collector.sums.begin(), collector.sums.end());
  return fields;
}

std::vector<NamedParameter> ComponentBase::NamedParameters() const {
  std::vector<NamedParameter> parameters;
  for (const Field &field : Addends()) {
    if (field.role == Field::kParameter && !ParameterView(field).Empty()) {
      parameters.push_back({std::string(field.name), ParameterView(field),
                            std::holds_alternative<CuVector *>(field.value)});
    }
  }
  return parameters;
}

void ComponentBase::Scale(BaseFloat alpha) {
  for (const Field &field : Addends()) {
    if (field.role == Field::kSum) {
      SetSum(field, alpha * GetSum(field));
    } else if (field.role == Field::kParameter) {
      const CuView values = ParameterView(field);
      // Zero clears even what is not finite.
      cu::Run(alpha == 0 ? cu::Kernel(cu::Fill{.out = values})
                         : cu::Axpby{.alpha = alpha, .in = values, .out = values});
    } else if (alpha == 0) {
      const VectorView averages = Averages(field);
      std::fill(averages.begin(), averages.end(), 0);
    }
  }
}

void ComponentBase::Add(BaseFloat alpha, const Component &other) {
  if (other.Type() != Type()) Fail("cannot add a {} to a {}", other.Type(), Type());
  const std::vector<Field> ours = Addends();
  const std::vector<Field> theirs = static_cast<const ComponentBase &>(other).Addends();
  if (other.InputDim() != InputDim() || other.OutputDim() != OutputDim() ||
      ours.size() != theirs.size()) {
    Fail("the components differ in shape: one maps {} columns to {}, the other {} to {}",
         InputDim(), OutputDim(), other.InputDim(), other.OutputDim());
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i].role == Field::kSum) {
      SetSum(ours[i], GetSum(ours[i]) + alpha * GetSum(theirs[i]));
    } else if (ours[i].role == Field::kParameter) {
      AddParameter(ours[i], alpha, theirs[i]);
    } else {
      PoolAverages(ours[i], alpha, theirs[i]);
    }
  }
}

}  // namespace nnetkit
