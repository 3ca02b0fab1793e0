// Turns each kind of field into one call of a walk's Visit.

#include "nnet/fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"

namespace nnetkit {

static_assert(kMaxTimeOffset == 1'000'000, "the descriptions of the bounds give this number");

void CheckBounds(std::string_view name, double value, Bounds bounds) {
  if (value >= bounds.min && value <= bounds.max) return;
  const auto narrow = static_cast<float>(value);
  const bool is_fraction = narrow == value && std::trunc(value) != value;
  Fail("{} must be {}, got {}", name, bounds.description,
       is_fraction ? fmt::to_string(narrow) : fmt::to_string(value));
}

CuView ParameterView(const Field &field) {
  if (const auto *vector = std::get_if<CuVector *>(&field.value)) return (*vector)->View().AsRows();
  return std::get<CuMatrix *>(field.value)->View();
}

void Fields::Required(std::string_view name, std::string_view token, Pointer value, Bounds bounds) {
  Visit({name, token, value, Field::kRequired, Field::kSetting, bounds});
}

bool Fields::Optional(std::string_view name, std::string_view token, Pointer value, Bounds bounds) {
  return Visit({name, token, value, Field::kOptional, Field::kSetting, bounds});
}

void Fields::UnlessUsual(std::string_view name, std::string_view token, Pointer value, double usual,
                         Bounds bounds) {
  Visit({name, token, value, Field::kUnlessUsual, Field::kSetting, bounds, usual});
}

void Fields::Flag(std::string_view name, std::string_view token, bool *value) {
  Visit({name, token, value, Field::kFlag});
}

bool Fields::Alias(std::string_view name, std::string_view token, Pointer value, Bounds bounds) {
  return Visit({name, token, value, Field::kAlias, Field::kSetting, bounds});
}

void Fields::Marker(std::string_view token) {
  if (TokenReader *reader = Reader()) reader->Expect(token);
  if (TokenWriter *writer = Writer()) writer->WriteToken(token);
}

void Fields::Parameter(std::string_view name, std::string_view token, Pointer value) {
  Visit({name, token, value, Field::kRequired, Field::kParameter});
}

void Fields::Array(std::string_view token, Pointer value) {
  Visit({"", token, value, Field::kRequired, Field::kArray});
}

void Fields::Sum(std::string_view token, Pointer value) {
  Visit({"", token, value, Field::kOptional, Field::kSum});
}

void Fields::Average(std::string_view token, Pointer value, const double *count, Field::Role role) {
  Visit(
      {.token = token, .value = value, .presence = Field::kOptional, .role = role, .count = count});
}

int32 Fields::VisitChoice(Field field, int32 index, std::span<const std::string_view> words) {
  std::string word(words[index]);
  field.value = &word;
  Visit(field);
  const auto found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) {
    Fail("{} must be one of {}; got {}", field.name, fmt::join(words, ", "), Quoted(word));
  }
  return static_cast<int32>(found - words.begin());
}

}  // namespace nnetkit
