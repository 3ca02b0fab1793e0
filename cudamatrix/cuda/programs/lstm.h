#pragma once

// The kernels of cudamatrix/kernels/lstm.h. A thread has one cell, since a call has few rows.

#include <cmath>

#include "cudamatrix/cuda/programs/elementwise.h"

namespace nnetkit::cuda {

/// One cell, forward.
struct LstmValues {
  NNETKIT_PORTABLE LstmValues(CuConstView peepholes, CuConstView in, int32 row, int32 cell) {
    const int64 cells = peepholes.cols;
    const auto block = [&](cu::LstmBlock b) { return in(row, b * cells + cell); };
    const auto mask = [&](int32 n) {
      return in.cols > cu::kMasks * cells ? in(row, cu::kMasks * cells + n) : 1;
    };
    m_i = mask(0);
    m_f = mask(1);
    m_o = mask(2);
    c_prev = block(cu::kPreviousCell);
    i = Sigmoid(block(cu::kInputGate) + peepholes(0, cell) * c_prev);
    f = Sigmoid(block(cu::kForgetGate) + peepholes(1, cell) * c_prev);
    g = std::tanh(block(cu::kCandidate));
    c = m_f * f * c_prev + m_i * i * g;
    o = Sigmoid(block(cu::kOutputGate) + peepholes(2, cell) * c);
    tanh_c = std::tanh(c);
  }

  float m_i, m_f, m_o, c_prev, i, f, g, c, o, tanh_c;
};

struct LstmForward {
  cu::LstmCell k;

  NNETKIT_PORTABLE void operator()(int32 row, int32 cell) const {
    const LstmValues x(k.peepholes, k.in, row, cell);
    k.out(row, cell) = x.c;
    k.out(row, k.peepholes.cols + cell) = x.m_o * x.o * x.tanh_c;
  }
};

struct LstmBackward {
  cu::DiffLstmCell k;

  NNETKIT_PORTABLE void operator()(int32 row, int32 cell) const {
    const int64 cells = k.peepholes.cols;
    const LstmValues x(k.peepholes, k.in_value, row, cell);
    const float dm = k.out_deriv(row, cells + cell) * x.m_o;
    const float d_o = dm * x.tanh_c * x.o * (1 - x.o);
    const float dc =
        k.out_deriv(row, cell) + dm * x.o * (1 - x.tanh_c * x.tanh_c) + d_o * k.peepholes(2, cell);
    const float di = dc * x.m_i * x.g * x.i * (1 - x.i);
    const float df = dc * x.m_f * x.c_prev * x.f * (1 - x.f);
    float *dx = &k.in_deriv(row, cell);
    dx[cu::kInputGate * cells] = di;
    dx[cu::kForgetGate * cells] = df;
    dx[cu::kCandidate * cells] = dc * x.m_i * x.i * (1 - x.g * x.g);
    dx[cu::kOutputGate * cells] = d_o;
    dx[cu::kPreviousCell * cells] =
        dc * x.m_f * x.f + di * k.peepholes(0, cell) + df * k.peepholes(1, cell);
    if (cell != 0) return;
    for (int64 mask = cu::kMasks * cells; mask < k.in_deriv.cols; ++mask) dx[mask] = 0;
  }
};

template <class Device>
void Run(Device &device, const cu::LstmCell &k) {
  MapCells(device, k.in.rows, k.peepholes.cols, LstmForward{k});
}

template <class Device>
void Run(Device &device, const cu::DiffLstmCell &k) {
  MapCells(device, k.in_deriv.rows, k.peepholes.cols, LstmBackward{k});
}

}  // namespace nnetkit::cuda
