#pragma once

// The interface for programs that run a model. Everything here throws nnetkit::Error.

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/exception.h"
#include "matrix/matrix.h"

namespace nnetkit {

class Engine;
class StreamState;
struct Model;

/// What nnet-init does, with the component types that this program has registered.
void InitModel(const std::string &config_rxfilename, const std::string &model_wxfilename,
               int32 seed = 0);

/// Each has the meaning of the nnet-compute flag of the same name.
struct ComputeOptions {
  std::string output_node = "output";
  int32 frame_subsampling_factor = 1;
  /// A recurrence sees whole utterances, unless a chunk size, an extra context or an i-vector
  /// period is set.
  int32 frames_per_chunk = 0;
  int32 extra_left_context = 0;
  int32 extra_right_context = 0;
  int32 extra_left_context_initial = -1;
  int32 extra_right_context_final = -1;
  int32 online_ivector_period = 0;  ///< 0 for one i-vector for the whole utterance.
  bool use_priors = false;
  BaseFloat acoustic_scale = 1;
  bool apply_exp = false;
  bool optimize = true;
  // A device option that is 0 or empty takes the setting of SelectDevice.
  int32 num_threads = 0;
  std::string precision;
  std::string use_gpu;
  int32 gpu_index = -1;  ///< Negative for the GPU with the most free memory.
};

/// Each has the meaning of the nnet-xvector-compute flag of the same name.
struct XvectorOptions {
  int32 chunk_size = -1;
  int32 min_chunk_size = 100;
  bool pad_input = true;

  /// False for an utterance so short that all its chunks would be dropped.
  bool Accepts(int32 num_frames) const;
};

/// A model that is ready to run. It never changes: any number of threads may share it, and a copy
/// shares its weights.
class PreparedModel {
 public:
  explicit PreparedModel(const std::string &rxfilename, const ComputeOptions &options = {});
  /// From the contents of a model's file, which need not outlive the call.
  static PreparedModel FromBytes(std::string_view bytes, const ComputeOptions &options = {});

  int32 InputDim() const;
  /// 0 if the model takes no i-vector.
  int32 IvectorDim() const;
  int32 OutputDim() const;
  /// The frames that an output needs before and after its own, as nnet-info gives them.
  int32 LeftContext() const;
  int32 RightContext() const;

  /// What nnet-compute gives for one utterance. `ivectors` has one row, or one for each period.
  Matrix Compute(ConstMatrixView features, ConstMatrixView ivectors = {}) const;
  /// The same for many, in minibatches. `ivectors` is empty, or has a matrix for each.
  std::vector<Matrix> ComputeBatch(std::span<const ConstMatrixView> features,
                                   std::span<const ConstMatrixView> ivectors = {}) const;
  /// What nnet-xvector-compute gives: a row for each utterance. One that it would skip is an error.
  Matrix Embed(std::span<const ConstMatrixView> features, const XvectorOptions &options = {}) const;

  /// The steps that the network has become, one on each line.
  std::string DescribeSteps() const;

  // For the library's own use. `model` must have been read on the device that `options` choose.
  static PreparedModel FromModel(Model model, const ComputeOptions &options = {});
  const Engine &GetEngine() const { return *engine_; }

 private:
  friend class Stream;
  explicit PreparedModel(std::shared_ptr<const Engine> engine) : engine_(std::move(engine)) {}

  std::shared_ptr<const Engine> engine_;
};

/// Computes one utterance as its frames arrive, each value once and in constant memory. The
/// outputs, end to end, are those of the whole utterance. For one thread at a time.
class Stream {
 public:
  /// Throws, with the reason, if the model cannot stream.
  explicit Stream(const PreparedModel &model, ConstVectorView ivector = {});
  Stream(Stream &&other) noexcept;
  Stream &operator=(Stream &&other) noexcept;
  ~Stream();

  /// Takes any number of frames, and returns the outputs whose context is now complete.
  Matrix Accept(ConstMatrixView frames);
  /// Ends the utterance, and returns the outputs that remain.
  Matrix Finish();
  /// For the values that are computed from now on.
  void SetIvector(ConstVectorView ivector);

  struct Piece {
    Stream *stream = nullptr;
    ConstMatrixView frames;
    bool ends = false;  ///< The utterance ends with these frames, as by Finish.
  };

  /// Advances different streams of one model as one minibatch, which is much faster. Each gets the
  /// outputs that it would get alone. If one is at fault, the error names it, and none has moved.
  static std::vector<Matrix> AcceptAll(std::span<const Piece> pieces);

 private:
  std::unique_ptr<StreamState> state_;
};

}  // namespace nnetkit
