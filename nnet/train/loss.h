#pragma once

// What a network is trained towards. The trainer knows a loss by this interface alone.

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "nnet/chain/mmi-options.h"
#include "nnet/compute/executor.h"
#include "nnet/fst/transition-model.h"
#include "nnet/model/model-file.h"
#include "nnet/train/checksum.h"
#include "nnet/train/cluster.h"

namespace nnetkit {

/// Sums over a minibatch, or over many.
struct Score {
  double loss = 0;
  double correct = 0;
  double weight = 0;  ///< Of the output rows.
  double trials = 0;  ///< What `correct` is out of; 0 for a loss that has no accuracy.

  double MeanLoss() const { return loss / weight; }
  double Accuracy() const { return correct / trials; }
  Score &operator+=(const Score &other);
  void SumOver(const Cluster &cluster);
};

/// The weight of each pair of a true class and a chosen one.
using Confusion = std::map<std::pair<int32, int32>, double>;

/// What is wanted of one example's outputs. Only the loss that made it looks inside.
struct Target {
  virtual ~Target() = default;
};

/// A table of targets, and the value and derivative of a network's outputs against them.
class Loss {
 public:
  /// What one target covers.
  enum class Scope {
    kFrame,      ///< One output row. Any stretch of an utterance is an example.
    kPooled,     ///< The one row to which the network pools any stretch of the utterance.
    kUtterance,  ///< All of its rows, so it cannot be cut.
  };

  struct Utterance {
    std::string key;
    int32 frames = 0;
    int32 subsampling_factor = 1;
    int32 rows = 0;            ///< Of the network's output.
    bool for_scoring = false;  ///< Its errors count, even if it has no finite loss.
  };

  struct Request {
    std::vector<Value> outputs;  ///< Of Outputs(), or to score only the first; examples end to end.
    std::span<const std::unique_ptr<Target>> targets;
    bool want_derivs = false;
    Confusion *confusion = nullptr;
  };

  struct Result {
    Score score;
    std::vector<Value> derivs;  ///< Of minus the summed loss, which an update follows.
  };

  virtual ~Loss() = default;

  virtual Scope GetScope() const = 0;
  /// The nodes that the loss reads. Any after the first only help training.
  virtual std::vector<std::string> Outputs() const = 0;
  /// Whether the softmax of the output estimates the classes' posterior probabilities.
  virtual bool LearnsPosteriors() const { return false; }

  virtual bool Has(const std::string &key) const = 0;
  /// Reads and checks an utterance's target, and adds it to `checksum`. Throws if it is faulty.
  /// Returns why the utterance must be left out, or nothing.
  virtual std::string Admit(const Utterance &utterance, Checksum &checksum) = 0;
  /// For some output rows of an admitted utterance. Any thread may call it.
  virtual std::unique_ptr<Target> Load(const std::string &key, IndexRange rows) const = 0;
  /// How many errors an utterance counts for if the network cannot be run on it.
  virtual double NumTrials(const std::string & /*key*/) const { return 0; }

  Result Compute(Request request) const;

 protected:
  /// Unless `node` ends in a LogSoftmaxComponent, makes Compute apply one.
  void RequireLogProbabilities(const Nnet &nnet, const std::string &node);
  virtual Result Measure(const Request &request) const = 0;

 private:
  bool normalizes_ = false;
};

/// Whether the node's value comes straight from a LogSoftmaxComponent.
bool GivesLogProbabilities(const Nnet &nnet, const std::string &node);

enum class TargetType { kLabel = 1, kAlignment, kPosterior, kMatrix, kTransitionIds, kGraph, kCtc };

/// Each has the meaning of the nnet-train flag of the same name.
struct LossOptions {
  TargetType target_type = TargetType::kLabel;
  std::string output_node = "output";
  std::string label_table;  ///< Without one, labels are numbers.
  std::string blank;
  std::string den_fst;
  MmiOptions mmi = {.leaky_hmm_coefficient = 0.1f, .xent_regularize = 0.1f};
};

/// The transition model of a .mdl, which must fit the output. `purpose` is for the error message if
/// the model is a raw network.
TransitionModel TransitionModelOf(const Model &model, const LossOptions &options,
                                  std::string_view purpose);

/// 3 for a .mdl with the topology of a chain model, and otherwise 1.
int32 UsualSubsamplingFactor(const Model &model);

std::unique_ptr<Loss> OpenLoss(const std::string &rspecifier, const LossOptions &options,
                               const Model &model);

/// CTC on Kaldi's `text` file. A score's trials are the transcripts' tokens, and `correct` is their
/// number less the errors of greedy decoding.
std::unique_ptr<Loss> OpenCtcLoss(const std::string &rspecifier, const LossOptions &options,
                                  const Model &model);

}  // namespace nnetkit
