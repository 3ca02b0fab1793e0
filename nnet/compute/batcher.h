#pragma once

// Groups utterances, examples or pieces into minibatches, in their order.

#include <exception>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "cudamatrix/cu-view.h"
#include "matrix/exception.h"

namespace nnetkit {

/// A batch takes items until it has `batch_frames` frames. A remainder of less than half of that
/// joins the last batch: alone, it would be too small for the fastest products.
template <class Item>
class Batcher {
 public:
  /// `read` gives nothing at the end, and is not called again after that.
  Batcher(int64 batch_frames, std::function<std::optional<Item>()> read,
          std::function<int64(const Item &)> frames_of)
      : batch_frames_(batch_frames), read_(std::move(read)), frames_of_(std::move(frames_of)) {}

  /// Empty at the end. An Error from `read` is thrown once the items before it are handed out.
  std::vector<Item> Next() {
    std::vector<Item> batch = std::exchange(ahead_, {});
    Fill(batch, batch_frames_);
    Fill(ahead_, batch_frames_ / 2);
    if (ended_) {
      for (Item &item : std::exchange(ahead_, {})) batch.push_back(std::move(item));
    }
    if (batch.empty() && failure_) std::rethrow_exception(failure_);
    return batch;
  }

 private:
  void Fill(std::vector<Item> &batch, int64 wanted_frames) {
    int64 frames = 0;
    for (const Item &item : batch) frames += frames_of_(item);
    try {
      while (!ended_ && (frames < wanted_frames || batch.empty())) {
        std::optional<Item> item = read_();
        ended_ = !item;
        if (item) frames += frames_of_(batch.emplace_back(*std::move(item)));
      }
    } catch (const Error &) {
      failure_ = std::current_exception();
      ended_ = true;
    }
  }

  int64 batch_frames_;
  std::function<std::optional<Item>()> read_;
  std::function<int64(const Item &)> frames_of_;
  std::vector<Item> ahead_;
  bool ended_ = false;
  std::exception_ptr failure_;
};

/// The batches of items that are all at hand, as ranges of their indices.
std::vector<IndexRange> CutBatches(const auto &items, int64 batch_frames, const auto &frames_of) {
  int32 next = 0;
  Batcher<int32> batcher(
      batch_frames, [&] { return next < std::ssize(items) ? std::optional(next++) : std::nullopt; },
      [&](int32 i) { return frames_of(items[i]); });
  std::vector<IndexRange> batches;
  for (auto batch = batcher.Next(); !batch.empty(); batch = batcher.Next())
    batches.push_back({batch.front(), batch.back() + 1});
  return batches;
}

}  // namespace nnetkit
