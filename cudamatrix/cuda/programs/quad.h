#pragma once

// A thread works on four neighbouring columns at a time, so that it can move them as 16 bytes.

#include "cudamatrix/cu-view.h"

namespace nnetkit::cuda {

struct alignas(16) Quad {
  static constexpr int32 kLanes = 4;

  NNETKIT_PORTABLE static Quad Of(float value) { return {{value, value, value, value}}; }

  float lanes[kLanes];
};

/// Calls body(lane) for each. Spelt out, so that lanes stay in registers.
template <class Body>
NNETKIT_PORTABLE void ForLanes(const Body &body) {
  body(0);
  body(1);
  body(2);
  body(3);
}

/// f, lane by lane.
template <class F, class... Quads>
NNETKIT_PORTABLE Quad Each(const F &f, const Quads &...quads) {
  Quad result;
  ForLanes([&](int32 i) { result.lanes[i] = f(quads.lanes[i]...); });
  return result;
}

NNETKIT_PORTABLE inline Quad operator+(const Quad &a, const Quad &b) {
  return Each([](float x, float y) { return x + y; }, a, b);
}
NNETKIT_PORTABLE inline Quad operator-(const Quad &a, const Quad &b) {
  return Each([](float x, float y) { return x - y; }, a, b);
}
NNETKIT_PORTABLE inline Quad operator*(const Quad &a, const Quad &b) {
  return Each([](float x, float y) { return x * y; }, a, b);
}
NNETKIT_PORTABLE inline Quad operator*(float a, const Quad &b) { return Quad::Of(a) * b; }

NNETKIT_PORTABLE inline float SumOfLanes(const Quad &q) {
  return (q.lanes[0] + q.lanes[1]) + (q.lanes[2] + q.lanes[3]);
}

NNETKIT_PORTABLE inline int32 NumQuads(int32 cols) { return DivideUp(cols, Quad::kLanes); }

/// The place of a quad in a matrix. The last one of a row may have fewer than four columns; its
/// other lanes load as 0 and are not stored. Any stride and alignment work.
struct At {
  int32 row = 0;
  int32 col = 0;
  int32 count = 0;

  NNETKIT_PORTABLE static At QuadOf(int32 row, int32 quad, int32 cols) {
    const int32 col = quad * Quad::kLanes;
    return {row, col, cols - col < Quad::kLanes ? cols - col : Quad::kLanes};
  }

  NNETKIT_PORTABLE At InRow(int32 other) const { return {other, col, count}; }
  NNETKIT_PORTABLE At Shifted(int32 cols) const { return {row, col + cols, count}; }

  /// Calls body(lane) for the lanes that exist.
  template <class Body>
  NNETKIT_PORTABLE void ForEach(const Body &body) const {
    ForLanes([&](int32 i) {
      if (i < count) body(i);
    });
  }

  /// f(column) in each lane.
  template <class F>
  NNETKIT_PORTABLE Quad Collect(const F &f) const {
    Quad quad{};
    ForEach([&](int32 i) { quad.lanes[i] = f(col + i); });
    return quad;
  }

  NNETKIT_PORTABLE Quad Load(const float *elements) const {
    if (IsWide(elements)) return *reinterpret_cast<const Quad *>(elements + col);
    return Collect([&](int32 c) { return elements[c]; });
  }
  NNETKIT_PORTABLE Quad Load(CuConstView matrix) const { return Load(matrix.Row(row)); }
  NNETKIT_PORTABLE Quad Load(const MappedRows &matrix) const {
    const float *elements = matrix.Row(row);
    return elements == nullptr ? Quad{} : Load(elements);
  }
  NNETKIT_PORTABLE Quad LoadOr(CuConstVectorView vector, float otherwise) const {
    return vector.Empty() ? Quad::Of(otherwise) : Load(vector.data);
  }

  NNETKIT_PORTABLE void Store(const Quad &quad, CuView matrix) const {
    float *elements = matrix.Row(row);
    if (IsWide(elements)) {
      *reinterpret_cast<Quad *>(elements + col) = quad;
    } else {
      ForEach([&](int32 i) { elements[col + i] = quad.lanes[i]; });
    }
  }

  /// Stores quad + beta * matrix, which is not read if beta is 0.
  NNETKIT_PORTABLE void Blend(const Quad &quad, float beta, CuView matrix) const {
    Store(beta == 0 ? quad : quad + beta * Load(matrix), matrix);
  }

 private:
  NNETKIT_PORTABLE bool IsWide(const float *elements) const {
    return count == Quad::kLanes && reinterpret_cast<uintptr_t>(elements + col) % sizeof(Quad) == 0;
  }
};

}  // namespace nnetkit::cuda
