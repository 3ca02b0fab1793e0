#include "nnet/train/trainer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <numbers>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "matrix/threads.h"
#include "nnet/compute/seeds.h"
#include "nnet/train/renew-stats.h"

namespace nnetkit {
namespace {

/// Enough for statistics whose error is far below their own spread.
constexpr size_t kExamplesForStatistics = 2000;
constexpr int64 kMostFramesSampled = 400000;
/// Asking the optimiser for its failures makes the host wait for a GPU.
constexpr int32 kStepsBetweenChecks = 64;

uint64 ChecksumOf(const Nnet &nnet) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, true);
  WriteNnet(nnet, writer);
  Checksum checksum;
  checksum.Add(bytes);
  return checksum.value;
}

std::map<std::string, std::string> Settings(const TrainOptions &options, const Corpus &corpus,
                                            const Nnet &nnet) {
  const auto text = [](auto value) { return fmt::format("{}", value); };
  const auto one_word = [](const std::string &words) {
    return words.empty() ? "none"
                         : fmt::format("{:.1000}", fmt::format("{}", fmt::join(Words(words), ";")));
  };
  std::map<std::string, std::string> settings = {
      {"--chunk-size", text(options.examples.chunk_size)},
      {"--extra-left-context", text(options.examples.extra_left_context)},
      {"--extra-right-context", text(options.examples.extra_right_context)},
      {"--final-learning-rate", text(options.final_learning_rate)},
      {"--frame-subsampling-factor", text(corpus.Options().frame_subsampling_factor)},
      {"--learning-rate", text(options.learning_rate)},
      {"--minibatch-size", text(options.minibatch_size)},
      {"--momentum", text(options.optimizer.momentum)},
      {"--num-epochs", text(options.num_epochs)},
      {"--optimizer", text(static_cast<int32>(options.optimizer.method))},
      {"--random-crop", text(options.examples.random_crop)},
      {"--schedule", text(static_cast<int32>(options.schedule))},
      {"--srand", text(options.seed)},
      {"--target-type", text(static_cast<int32>(options.loss.target_type))},
      {"--online-ivector-period", text(corpus.Options().online_ivector_period)},
      {"--backstitch-training-interval", text(options.optimizer.backstitch_interval)},
      {"--backstitch-training-scale", text(options.optimizer.backstitch_scale)},
      {"--dropout-schedule", one_word(options.dropout_schedule)},
      {"--frame-shifts", text(options.frame_shifts)},
      {"--blank", one_word(options.loss.blank)},
      {"--freeze", one_word(options.freeze)},
      {"--freeze-stats", text(options.freeze_stats)},
      {"--l2-regularize", text(options.loss.mmi.l2_regularize)},
      {"--leaky-hmm-coefficient", text(options.loss.mmi.leaky_hmm_coefficient)},
      {"--max-param-change", text(options.optimizer.max_param_change)},
      {"--output-node", options.loss.output_node},
      {"--xent-regularize", text(options.loss.mmi.xent_regularize)},
      {"uses-stored-rates", text(options.optimizer.stored_rates)},
      {"hash-of-first-model", text(ChecksumOf(nnet))}};
  for (const auto &[name, hash] : corpus.Fingerprints()) settings["hash-of-" + name] = text(hash);
  return settings;
}

/// The processes' loops have different numbers of slices, so their sums would not pair up.
void RefuseStatisticsInLoops(const Graph &graph) {
  for (const Group &group : graph.groups) {
    for (int32 s = group.steps.begin; group.IsLoop() && s < group.steps.end; ++s) {
      const Component *component = graph.steps[s].GetComponent();
      if (component != nullptr && (component->Properties() & kStoresStats) != 0) {
        Fail("node {} takes batch statistics inside a loop, which several processes cannot share",
             Quoted(graph.steps[s].name));
      }
    }
  }
}

}  // namespace

BaseFloat LearningRate(const TrainOptions &options, int64 step, int64 num_steps) {
  const int64 warm_up = std::min<int64>(num_steps / 20, 200);
  const double peak = options.learning_rate;
  const double last = options.final_learning_rate;
  const double done = static_cast<double>(step - warm_up) /
                      static_cast<double>(std::max<int64>(num_steps - warm_up - 1, 1));
  double rate = peak;
  if (step < warm_up) {
    rate = peak * static_cast<double>(step + 1) / static_cast<double>(warm_up + 1);
  } else if (options.schedule == Schedule::kCosine) {
    rate = std::lerp(last, peak, (1 + std::cos(std::numbers::pi * done)) / 2);
  } else if (options.schedule == Schedule::kExponential) {
    rate = peak * std::pow(last / peak, done);
  }
  return static_cast<BaseFloat>(rate);
}

ExampleOptions ForScoring(ExampleOptions options, const Loss &loss) {
  if (loss.GetScope() == Loss::Scope::kPooled) options.chunk_size = 0;
  return options;
}

Trainer::Trainer(Nnet &nnet, const Graph &graph, const Corpus &train, const Corpus *valid,
                 TrainOptions options, const Cluster &cluster)
    : nnet_(nnet),
      graph_(graph),
      options_(std::move(options)),
      cluster_(cluster),
      train_(graph, train, options_.examples),
      runner_(graph, {.training = true, .backward = true, .peers = cluster.PeersIfAny()}),
      dropout_(options_.dropout_schedule, nnet),
      freezer_(std::in_place, nnet, options_.freeze, options_.freeze_stats),
      optimizer_(nnet, freezer_->Without(ComponentsOf(graph)), options_.optimizer),
      examples_per_epoch_(std::ssize(train_.Shuffled(0))),
      steps_per_epoch_(static_cast<int32>(NumShares(examples_per_epoch_, options_.minibatch_size))),
      num_steps_(int64{steps_per_epoch_} * options_.num_epochs),
      state_{Settings(options_, train, nnet)} {
  if (!optimizer_.TrainsAnything()) Fail("the output depends on no trainable parameter");
  if (num_steps_ > INT32_MAX) Fail("{} steps are too many; the limit is {}", num_steps_, INT32_MAX);
  if (cluster.Size() > 1) RefuseStatisticsInLoops(graph);
  if (valid != nullptr)
    valid_.emplace(graph, *valid, ForScoring(options_.examples, *valid->GetLoss()));
}

void Trainer::Resume(Input &checkpoint) {
  InContext(checkpoint.Name(), [&] {
    ReadCheckpoint(checkpoint, state_, nnet_, optimizer_);
    if (state_.steps_done < 0 || state_.steps_done > num_steps_ ||
        std::ssize(state_.epochs) != NumShares(state_.steps_done, steps_per_epoch_)) {
      Fail("it is damaged: it has {} steps in {} epochs", state_.steps_done, state_.epochs.size());
    }
  });
}

int64 Trainer::ExamplesLeftInEpoch() const {
  return examples_per_epoch_ -
         examples_per_epoch_ * (state_.steps_done % steps_per_epoch_) / steps_per_epoch_;
}

void Trainer::RunEpoch(const ProgressCallback &progress) {
  const int32 epoch = NextEpoch();
  state_.epochs.resize(epoch);
  EpochRecord &record = state_.epochs.back();
  std::vector<Example> examples = train_.Shuffled(MixSeeds(options_.seed, epoch));
  const int32 factor = options_.frame_shifts ? options_.loss.frame_subsampling_factor : 1;
  for (Example &example : examples) {
    // For a factor of 3 that is 0, 1 and -1 in turn, so that the outputs come to see every frame.
    example.shift = (epoch - 1 + factor / 2) % factor - factor / 2;
  }
  const auto minibatch = [&](int32 b) { return ShareOf<Example>(examples, steps_per_epoch_, b); };
  const auto mine = [&](int32 b) {
    return ShareOf(minibatch(b), cluster_.Size(), cluster_.Rank());
  };
  const auto read_ahead = [&](int32 b) {
    return std::async(NumThreads() > 1 ? std::launch::async : std::launch::deferred,
                      [this, part = mine(b)] { return train_.Load(part); });
  };

  int32 b = state_.steps_done % steps_per_epoch_;
  for (std::future<LoadedExamples> next = read_ahead(b); b < steps_per_epoch_; ++b) {
    const LoadedExamples loaded = next.get();
    const bool is_last = b + 1 == steps_per_epoch_;
    if (!is_last) next = read_ahead(b + 1);
    record.learning_rate = LearningRate(options_, state_.steps_done, num_steps_);
    dropout_.Apply(state_.steps_done / static_cast<double>(num_steps_));
    InContext(fmt::format("step {} of epoch {}", b + 1, epoch), [&] {
      train_.NamingUtterances(mine(b),
                              [&] { record.train += Step(loaded, minibatch(b), mine(b)); });
    });
    ++state_.steps_done;
    progress(CountFrames(minibatch(b)), std::ssize(minibatch(b)));
    if (is_last || state_.steps_done % kStepsBetweenChecks == 0) optimizer_.CheckSteps();
    if (is_last && valid_) record.valid = Validate();
    if (is_last || state_.steps_done % options_.checkpoint_steps == 0) Save();
  }
}

Score Trainer::Step(const LoadedExamples &loaded, std::span<const Example> all,
                    std::span<const Example> mine) {
  // By an example's place in the whole minibatch, so that dropout ignores the number of processes.
  std::vector<uint64> seeds;
  const uint64 step_seed = MixSeeds(~uint64{0} - options_.seed, state_.steps_done);
  for (const Example &example : mine) seeds.push_back(MixSeeds(step_seed, &example - all.data()));

  Score score;
  const auto pass = [&](Gradients &gradients, bool again) {
    Loss::Result result =
        train_.GetLoss().Compute({runner_.Forward(loaded.pieces, seeds), loaded.targets, true});
    result.score.SumOver(cluster_);
    if (!std::isfinite(result.score.loss))
      Fail("the loss is {}; try a lower --learning-rate", result.score.loss);
    runner_.Backward(std::move(result.derivs), gradients);
    if (!again) score = result.score;
    return Optimizer::Totals{score.weight, std::ssize(all)};
  };
  optimizer_.Step(state_.steps_done, static_cast<BaseFloat>(state_.epochs.back().learning_rate),
                  pass, cluster_);
  return score;
}

std::vector<Example> Trainer::Sample(size_t size) const {
  std::vector<Example> examples = train_.Shuffled(options_.seed);
  size_t count = 0;
  for (int64 frames = 0; count < std::min(examples.size(), size) && frames < kMostFramesSampled;) {
    frames += examples[count++].frames.Size();
  }
  examples.resize(count);
  return examples;
}

void Trainer::Finish() {
  dropout_.Apply(1);
  RenewStatistics();
  freezer_.reset();
  const double loss = Evaluate(graph_, train_, Sample(options_.minibatch_size)).loss;
  if (!std::isfinite(loss))
    Fail("after the last step the loss is {}; try a lower --learning-rate", loss);
}

Vector Trainer::Priors() const {
  const std::vector<Example> sample = Sample(kExamplesForStatistics);
  return MeanPosterior(graph_, train_, ShareOf<Example>(sample, cluster_.Size(), cluster_.Rank()),
                       cluster_);
}

void Trainer::RenewStatistics() {
  RenewStats(nnet_, graph_, train_, Sample(kExamplesForStatistics),
             {.minibatch_size = options_.minibatch_size}, cluster_);
}

Score Trainer::Validate() {
  RenewStatistics();
  const std::vector<Example> all = valid_->InOrder();
  Score score = Evaluate(graph_, *valid_, ShareOf<Example>(all, cluster_.Size(), cluster_.Rank()));
  score.SumOver(cluster_);
  return score += valid_->GetCorpus().ScoreOfSkipped();
}

void Trainer::Save() const {
  optimizer_.CheckSteps();
  if (options_.checkpoint.empty() || cluster_.Rank() != 0) return;
  Output output(options_.checkpoint, Output::kAtomic);
  WriteCheckpoint(state_, nnet_, optimizer_, output);
  output.Close();
}

}  // namespace nnetkit
