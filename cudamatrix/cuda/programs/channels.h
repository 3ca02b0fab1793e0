#pragma once

// The kernels of cudamatrix/kernels/channels.h.

#include <algorithm>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/cuda/programs/grid.h"
#include "cudamatrix/cuda/programs/totals.h"

namespace nnetkit::cuda {

/// The channels of a quad's columns.
class QuadChannels {
 public:
  NNETKIT_PORTABLE QuadChannels(cu::ChannelLayout layout, At at) : count_(at.count) {
    int32 channel = layout.ChannelOf(at.col);
    int32 left = layout.inner - at.col % layout.inner;
    ForLanes([&](int32 i) {
      channels_[i] = channel;
      if (--left > 0) return;
      left = layout.inner;
      channel = channel + 1 == layout.channels ? 0 : channel + 1;
    });
    consecutive_ = layout.inner == 1 && channels_[0] <= layout.channels - count_;
  }

  NNETKIT_PORTABLE Quad LoadOr(CuConstVectorView values, float otherwise) const {
    if (values.Empty() || consecutive_)
      return At{0, channels_[0], count_}.LoadOr(values, otherwise);
    Quad quad;
    ForLanes([&](int32 i) { quad.lanes[i] = values[channels_[i]]; });
    return quad;
  }

 private:
  int32 channels_[Quad::kLanes];
  int32 count_;
  bool consecutive_;
};

NNETKIT_PORTABLE inline void Apply(const cu::ChannelAffine &k, At at) {
  const Quad in = at.Load(k.in);
  const QuadChannels c(k.layout, at);
  at.Store((in - c.LoadOr(k.center, 0)) * c.LoadOr(k.scale, 1) + c.LoadOr(k.offset, 0), k.out);
}

NNETKIT_PORTABLE inline void Apply(const cu::DiffChannelNorm &k, At at) {
  const Quad value = at.Load(k.value);
  const Quad deriv = at.Load(k.out_deriv);
  const QuadChannels c(k.layout, at);
  const Quad rest = (value - c.LoadOr(k.center, 0)) * c.LoadOr(k.slope, 0) + c.LoadOr(k.offset, 0);
  at.Store(deriv * c.LoadOr(k.scale, 1) + rest, k.in_deriv);
}

struct MomentTerms {
  cu::ChannelMoments k;

  NNETKIT_PORTABLE float Pivot(int32 channel) const {
    return k.in(0, int64{channel} * k.layout.inner);
  }

  NNETKIT_PORTABLE Quad Centers(At at) const {
    return at.Collect([&](int32 col) { return Pivot(k.layout.ChannelOf(col)); });
  }

  NNETKIT_PORTABLE void Add(QuadOfPairs &sums, At at, const Quad &pivots) const {
    const Quad in = at.Load(k.in);
    ForLanes([&](int32 i) { ShiftedSums::Add(sums.lanes[i], in.lanes[i], pivots.lanes[i]); });
  }

  NNETKIT_PORTABLE void Write(int32 channel, Pair sums) const {
    const int64 count = k.in.Size() / k.layout.channels;
    const Pair moments =
        count == 0 ? Pair{} : ShiftedSums::MeanAndVariance(sums, Pivot(channel), count);
    k.mean[channel] = static_cast<float>(moments.first);
    k.variance[channel] = static_cast<float>(moments.second);
  }
};

struct SumTerms {
  cu::ChannelSums k;

  NNETKIT_PORTABLE Quad Centers(At at) const {
    return QuadChannels(k.layout, at).LoadOr(k.center, 0);
  }

  NNETKIT_PORTABLE void Add(QuadOfPairs &sums, At at, const Quad &centers) const {
    const Quad a = at.Load(k.a);
    const Quad product = k.dot.Empty() ? Quad{} : a * (at.Load(k.b) - centers);
    ForLanes([&](int32 i) { Sums::Merge(sums.lanes[i], {a.lanes[i], product.lanes[i]}); });
  }

  NNETKIT_PORTABLE void Write(int32 channel, Pair sums) const {
    const auto write = [&](double total, CuVectorView out) {
      if (!out.Empty())
        out[channel] = static_cast<float>(k.beta == 0 ? total : total + k.beta * out[channel]);
    };
    write(sums.first, k.sum);
    write(sums.second, k.dot);
  }
};

using PairMatrix = View<Pair, DeviceMemory>;

/// The first pass of a sum by channel: each column over each band of rows.
template <class Terms>
struct BandJob : ForEachLane<Sums> {
  Terms terms;
  int32 rows;
  int32 band_rows;
  PairMatrix bands;

  NNETKIT_PORTABLE State Start(int64 index, Member member) const {
    const At at = Place(index);
    const Quad centers = terms.Centers(at);
    const int64 first = int64{at.row} * band_rows;
    const int64 end = first + band_rows < rows ? first + band_rows : rows;
    State sums = Neutral();
    for (int64 r = first + member.rank; r < end; r += member.size)
      terms.Add(sums, at.InRow(static_cast<int32>(r)), centers);
    return sums;
  }

  NNETKIT_PORTABLE void Finish(int64 index, Member member, const State &sums) const {
    const At at = Place(index);
    if (member.rank == 0) at.ForEach([&](int32 i) { bands(at.row, at.col + i) = sums.lanes[i]; });
  }

 private:
  NNETKIT_PORTABLE At Place(int64 index) const {
    const int32 quads = NumQuads(bands.cols);
    return At::QuadOf(static_cast<int32>(index / quads), static_cast<int32>(index % quads),
                      bands.cols);
  }
};

/// The second pass: each channel over all bands and all its columns.
template <class Terms>
struct ChannelJob : Sums {
  using State = Pair;

  Terms terms;
  PairMatrix bands;

  NNETKIT_PORTABLE Pair Start(int64 channel, Member member) const {
    const cu::ChannelLayout layout = terms.k.layout;
    Pair sums = Neutral();
    for (int64 i = member.rank; i < bands.Size() / layout.channels; i += member.size) {
      Merge(sums, bands.data[(i / layout.inner * layout.channels + channel) * layout.inner +
                             i % layout.inner]);
    }
    return sums;
  }

  NNETKIT_PORTABLE void Finish(int64 channel, Member member, const Pair &sums) const {
    if (member.rank == 0) terms.Write(static_cast<int32>(channel), sums);
  }
};

template <class Device, class Terms>
void SumByChannel(Device &device, CuConstView in, const Terms &terms) {
  // Enough jobs for several waves of blocks on the largest GPUs, if each gets a fair number of
  // rows.
  constexpr int32 kJobs = 1 << 16;
  constexpr int32 kFewestRows = 128;
  const int32 quads = NumQuads(in.cols);
  const int32 band_rows =
      std::max(kFewestRows, DivideUp(in.rows, DivideUp(kJobs, std::max(quads, 1))));
  const int32 num_bands = DivideUp(in.rows, band_rows);
  CuArray<Pair> storage(int64{num_bands} * in.cols);
  const PairMatrix bands{storage.View().data, num_bands, in.cols, in.cols};

  const int64 jobs = int64{num_bands} * quads;
  Fold(device, jobs, Teams::Down(std::min(band_rows, in.rows), jobs),
       BandJob<Terms>{{}, terms, in.rows, band_rows, bands});
  const int32 channels = terms.k.layout.channels;
  Fold(device, channels, Teams::Along(bands.Size() / channels, 4),
       ChannelJob<Terms>{{}, terms, bands});
}

template <class Device>
void Run(Device &device, const cu::ChannelMoments &k) {
  SumByChannel(device, k.in, MomentTerms{k});
}

template <class Device>
void Run(Device &device, const cu::ChannelSums &k) {
  SumByChannel(device, k.a, SumTerms{k});
}

template <class Device>
void Run(Device &device, const cu::ChannelAffine &k) {
  MapQuads(device, k.out, k);
}

template <class Device>
void Run(Device &device, const cu::DiffChannelNorm &k) {
  MapQuads(device, k.in_deriv, k);
}

}  // namespace nnetkit::cuda
