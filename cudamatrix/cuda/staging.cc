// Moves transfers through two pinned buffers in turn.

#include "cudamatrix/cuda/staging.h"

#include <optional>

#include "cudamatrix/cuda/pieces.h"

namespace nnetkit::cuda {
namespace {

constexpr size_t kBufferBytes = size_t{8} << 20U;

void Enqueue(const Transfer &piece, cudaStream_t stream) {
  Check(piece.rows == 1
            ? cudaMemcpyAsync(piece.to, piece.from, piece.row_bytes, cudaMemcpyDefault, stream)
            : cudaMemcpy2DAsync(piece.to, piece.to_stride, piece.from, piece.from_stride,
                                piece.row_bytes, piece.rows, cudaMemcpyDefault, stream),
        "cudaMemcpyAsync");
}

/// The two legs of a piece that stops at `stage`, where its rows have no gaps.
std::pair<Transfer, Transfer> Legs(const Transfer &piece, char *stage) {
  std::pair legs(piece, piece);
  legs.second.from = legs.first.to = stage;
  legs.second.from_stride = legs.first.to_stride = piece.row_bytes;
  return legs;
}

}  // namespace

Staging::Staging(cudaStream_t stream) : stream_(stream) {
  for (Buffer &buffer : buffers_) {
    void *bytes = nullptr;
    Check(cudaMallocHost(&bytes, kBufferBytes), "cudaMallocHost");
    buffer.bytes.reset(static_cast<char *>(bytes));
    cudaEvent_t event = nullptr;
    Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    buffer.idle.reset(event);
  }
}

void Staging::Copy(const Transfer &transfer) {
  switch (transfer.direction) {
    case Transfer::Direction::kToDevice:
      return Upload(transfer);
    case Transfer::Direction::kToHost:
      return Download(transfer);
    case Transfer::Direction::kOnDevice:
      return ForPieces(transfer, INT32_MAX,
                       [&](const Transfer &piece) { Enqueue(piece, stream_); });
  }
}

void Staging::Upload(const Transfer &transfer) {
  ForPieces(transfer, kBufferBytes, [&](const Transfer &piece) {
    const size_t bytes = (piece.rows * piece.row_bytes + 255) / 256 * 256;
    if (used_ + bytes > kBufferBytes) Switch();
    const auto [to_stage, to_device] = Legs(piece, buffers_[current_].bytes.get() + used_);
    used_ += bytes;
    CopyOnHost(to_stage);
    EnqueueOnCurrent(to_device);
  });
}

void Staging::Download(const Transfer &transfer) {
  // Each piece's download starts before the previous piece is unpacked.
  std::optional<Transfer> to_host;
  const auto unpack = [&](const Buffer &buffer) {
    if (!to_host) return;
    Check(cudaEventSynchronize(buffer.idle.get()), "waiting for the GPU");
    CopyOnHost(*to_host);
  };
  ForPieces(transfer, kBufferBytes, [&](const Transfer &piece) {
    Switch();
    const auto legs = Legs(piece, buffers_[current_].bytes.get());
    EnqueueOnCurrent(legs.first);
    unpack(buffers_[1 - current_]);
    to_host = legs.second;
  });
  unpack(buffers_[current_]);
}

void Staging::Switch() {
  current_ = 1 - current_;
  used_ = 0;
  Check(cudaEventSynchronize(buffers_[current_].idle.get()), "waiting for the GPU");
}

void Staging::EnqueueOnCurrent(const Transfer &piece) {
  Enqueue(piece, stream_);
  Check(cudaEventRecord(buffers_[current_].idle.get(), stream_), "cudaEventRecord");
}

}  // namespace nnetkit::cuda
