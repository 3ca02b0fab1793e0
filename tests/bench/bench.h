#pragma once

// The timing harness. A suite is a function that prints rows; main.cc lists the suites.

#include <functional>
#include <string>
#include <string_view>

#include "cudamatrix/cu-matrix.h"

namespace nnetkit::bench {

using Work = std::function<void()>;

/// The median time of one call, once caches and pools are warm. Waits for the device.
double Seconds(const Work &work);

/// Uniform, with mean 0 and variance 1.
CuMatrix RandomMatrix(int32 rows, int32 cols);

/// A heading and its rows. It shows only those of which "heading: name" holds the --only text.
class Table {
 public:
  static void SetFilter(std::string filter);

  explicit Table(std::string heading) : heading_(std::move(heading)) {}

  /// Calls `measure`, which returns the row's figures, only if the row is wanted.
  void Row(std::string_view name, const std::function<std::string()> &measure);

 private:
  std::string heading_;
  bool started_ = false;
};

/// Rates work that memory bounds against a plain copy of a matrix. The copy is timed afresh beside
/// each row, so that both see the same machine.
class CopyYardstick {
 public:
  CopyYardstick(int32 rows, int32 cols) : rows_(rows), cols_(cols) {}

  /// `matrices` is the least that the work must read and write, in matrices of this size.
  std::string Rate(double matrices, const Work &work) const;

 private:
  int32 rows_;
  int32 cols_;
};

void Kernels();
void Operators();
void Peak();
void Products();
void Recursions();
void Networks();
/// Streams of a chain model, in the blocks in which the recogniser scores them.
void AcousticModel(const std::string &rxfilename);

}  // namespace nnetkit::bench
