#include "nnet/train/training.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/io/file.h"
#include "matrix/io/token-stream.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/compute/optimize.h"
#include "nnet/compute/seeds.h"
#include "nnet/train/dropout-schedule.h"
#include "nnet/train/freezer.h"
#include "nnet/train/trainer.h"

namespace nnetkit {
namespace {

/// Enough for statistics whose error is far below their own spread.
constexpr size_t kExamplesForStatistics = 2000;
constexpr int64 kMostFramesSampled = 400000;
/// Asking the optimiser for its failures makes the host wait for a GPU.
constexpr int32 kUpdatesBetweenChecks = 64;

uint64 ChecksumOf(const Nnet &nnet) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, true);
  WriteNnet(nnet, writer);
  Checksum checksum;
  checksum.Add(bytes);
  return checksum.value;
}

std::map<std::string, std::string> Settings(TrainOptions options, const Corpus &corpus,
                                            const Nnet &nnet) {
  // Files count by their hashes, and not by their names.
  options.data.loss.den_fst = options.data.loss.label_table = "";
  FlagSet flags;
  options.Register(flags);
  std::map<std::string, std::string> settings = {
      {"--online-ivector-period", std::to_string(corpus.Options().online_ivector_period)},
      {"uses-stored-rates", fmt::format("{}", options.optimizer.stored_rates)},
      {"hash-of-first-model", std::to_string(ChecksumOf(nnet))}};
  for (const auto &[name, value] : flags.Values()) {
    const std::string token = fmt::format("{}", fmt::join(Words(value), ";"));
    settings["--" + name] = token.empty() ? "none" : fmt::format("{:.1000}", token);
  }
  for (const auto &[name, hash] : corpus.Fingerprints())
    settings["hash-of-" + name] = std::to_string(hash);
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

bool HasKaldiOnlyTraining(const Step &step) {
  const Component *component = step.GetComponent();
  return component != nullptr && (!component->NaturalGradients().empty() ||
                                  component->GetSetting("self-repair-scale") > Setting(0.0f));
}

class CorpusTraining {
 public:
  CorpusTraining(Nnet &nnet, TrainingRun &run, TrainingListener &listener, const Cluster &cluster);

  void ResumeIfAsked();
  /// Runs the epochs that remain, and brings the stored statistics up to date.
  std::vector<EpochRecord> RunToEnd();
  /// The mean of the output's probabilities, on a sample of the examples.
  Vector Priors() const {
    return MeanPosterior(graph_, train_, MyShare(Sample(kExamplesForStatistics)), cluster_);
  }

 private:
  class Batch;

  void RunEpoch();
  std::span<const Example> MyShare(std::span<const Example> all) const {
    return ShareOf(all, cluster_.Size(), cluster_.Rank());
  }
  /// The same examples each time, from all over the corpus.
  std::vector<Example> Sample(size_t size) const;
  void RenewStatistics() {
    RenewStats(nnet_, graph_, train_, Sample(kExamplesForStatistics),
               {.minibatch_size = options_.minibatch_size}, cluster_);
  }
  Score Validate();
  void Save() const;

  Nnet &nnet_;
  const TrainOptions &options_;
  const CheckpointOptions &checkpoint_;
  TrainingListener &listener_;
  const Cluster &cluster_;
  Graph graph_;
  std::optional<Nnet> first_;  ///< The network before training, if it is needed at the end.
  Corpus train_corpus_;
  ExampleSource train_;
  std::optional<Corpus> valid_corpus_;
  std::optional<ExampleSource> valid_;
  DropoutSchedule dropout_;
  Freezer freezer_;
  Optimizer optimizer_;
  Trainer trainer_;
  int32 updates_per_epoch_;
  int64 num_updates_;
  TrainingState state_;
};

class CorpusTraining::Batch final : public TrainingBatch {
 public:
  Batch(CorpusTraining &run, std::span<const Example> all, int32 number)
      : run_(run), all_(all), mine_(run.MyShare(all)), loaded_(run.train_.Load(mine_)) {
    name = fmt::format("update {} of epoch {}", number % run.updates_per_epoch_ + 1,
                       number / run.updates_per_epoch_ + 1);
    outputs = run.train_.GetLoss().Outputs();
    pieces = loaded_.pieces;
    update = number;
    num_sequences = std::ssize(all);
    // By an example's place in the whole minibatch, so that dropout ignores the number of
    // processes.
    const uint64 seed = MixSeeds(~uint64{0} - run.options_.seed, update);
    for (const Example &example : mine_) seeds.push_back(MixSeeds(seed, &example - all.data()));
  }

  BaseFloat Begin() override {
    run_.dropout_.Apply(update / static_cast<double>(run_.num_updates_));
    const BaseFloat rate = LearningRate(run_.options_, update, run_.num_updates_);
    run_.state_.epochs.back().learning_rate = rate;
    return rate;
  }

  std::optional<double> Differentiate(std::vector<Value> &values, bool again) override {
    auto [score, derivs] =
        run_.train_.GetLoss().Compute({std::move(values), loaded_.targets, true});
    score.SumOver(run_.cluster_);
    if (!std::isfinite(score.loss)) Fail("the loss is {}; try a lower --learning-rate", score.loss);
    if (!again) run_.state_.epochs.back().train += score;
    values = std::move(derivs);
    return score.weight;
  }

  void End(bool /*succeeded*/) override {
    const int32 done = run_.state_.updates_done = update + 1;
    run_.listener_.Add(CountFrames(all_), std::ssize(all_));
    const bool ends_epoch = done % run_.updates_per_epoch_ == 0;
    if (ends_epoch || done % kUpdatesBetweenChecks == 0) run_.optimizer_.CheckUpdates();
    if (!ends_epoch && done % run_.checkpoint_.interval == 0) run_.Save();
  }

  std::string Describe(int32 sequence) const override {
    return run_.train_corpus_.Describe(mine_[sequence].utterance);
  }

 private:
  CorpusTraining &run_;
  std::span<const Example> all_;
  std::span<const Example> mine_;
  LoadedExamples loaded_;
};

CorpusTraining::CorpusTraining(Nnet &nnet, TrainingRun &run, TrainingListener &listener,
                               const Cluster &cluster)
    : nnet_(nnet),
      options_(run.options),
      checkpoint_(run.checkpoint),
      listener_(listener),
      cluster_(cluster),
      graph_(TrainingGraph(nnet, {run.train.loss->Outputs()})),
      train_corpus_(graph_, std::move(run.train.features), run.train.loss.get(),
                    options_.data.corpus),
      train_(graph_, train_corpus_, options_.data.examples),
      dropout_(options_.dropout_schedule, nnet),
      freezer_(nnet, options_.freeze, options_.freeze_stats),
      optimizer_(nnet, freezer_.Without(ComponentsOf(graph_)), options_.optimizer),
      trainer_(nnet, {&optimizer_}, cluster),
      updates_per_epoch_(
          static_cast<int32>(NumShares(train_.Shuffled(0).size(), options_.minibatch_size))),
      num_updates_(int64{updates_per_epoch_} * options_.num_epochs),
      state_{Settings(options_, train_corpus_, nnet)} {
  if (!optimizer_.TrainsAnything()) Fail("the output depends on no trainable parameter");
  if (num_updates_ > INT32_MAX)
    Fail("{} updates are too many; the limit is {}", num_updates_, INT32_MAX);
  if (options_.first_model_share > 0) first_ = nnet.Copy();
  if (cluster.Size() > 1) RefuseStatisticsInLoops(graph_);
  if (run.valid) {
    Loss &loss = *run.valid->loss;
    valid_corpus_.emplace(graph_, std::move(run.valid->features), &loss,
                          ForScoring(options_.data.corpus));
    valid_.emplace(graph_, *valid_corpus_, ForScoring(options_.data.examples, loss));
  }
  if (options_.optimizer.method != OptimizerOptions::Method::kNatural && !options_.fine_tune &&
      std::ranges::any_of(graph_.steps, HasKaldiOnlyTraining)) {
    Log("the model's natural gradient and self-repair are applied only by --optimizer=natural");
  }
}

void CorpusTraining::ResumeIfAsked() {
  const std::string &path = checkpoint_.path;
  if (!checkpoint_.resume) return;
  if (!IdentifyFile(path))
    return Log("there is no checkpoint {}, so training starts afresh", Quoted(path));
  Input input(path);
  InContext(input.Name(), [&] {
    ReadCheckpoint(input, state_, nnet_, optimizer_);
    const int32 done = state_.updates_done;
    if (done < 0 || done > num_updates_ ||
        std::ssize(state_.epochs) != NumShares(done, updates_per_epoch_)) {
      Fail("it is damaged: it has {} updates in {} epochs", done, state_.epochs.size());
    }
  });
  Log("resuming from {}", Quoted(path));
}

std::vector<EpochRecord> CorpusTraining::RunToEnd() {
  while (state_.updates_done < num_updates_) RunEpoch();
  dropout_.Apply(1);
  if (first_) AverageParameters(options_.first_model_share, *first_, nnet_);
  RenewStatistics();
  const double loss = Evaluate(graph_, train_, Sample(options_.minibatch_size)).loss;
  if (!std::isfinite(loss))
    Fail("after the last update the loss is {}; try a lower --learning-rate", loss);
  return state_.epochs;
}

void CorpusTraining::RunEpoch() {
  const int32 epoch = state_.updates_done / updates_per_epoch_ + 1;
  state_.epochs.resize(epoch);
  std::vector<Example> examples = train_.Shuffled(MixSeeds(options_.seed, epoch));
  const int32 factor = options_.frame_shifts ? options_.data.corpus.frame_subsampling_factor : 1;
  for (Example &example : examples) {
    // For a factor of 3 the shifts are 0, 1 and -1 in turn, so the outputs come to see every frame.
    example.shift = (epoch - 1 + factor / 2) % factor - factor / 2;
  }
  const auto minibatch = [&](int32 update) {
    return ShareOf<Example>(examples, updates_per_epoch_, update % updates_per_epoch_);
  };
  int32 next = state_.updates_done;
  listener_.Begin(examples.data() + examples.size() - minibatch(next).data(),
                  fmt::format("epoch {}/{}", epoch, options_.num_epochs));
  trainer_.Run([&]() -> std::unique_ptr<TrainingBatch> {
    if (next == epoch * updates_per_epoch_) return nullptr;
    const int32 update = next++;
    return std::make_unique<Batch>(*this, minibatch(update), update);
  });
  if (valid_) state_.epochs.back().valid = Validate();
  Save();
  listener_.EndEpoch(state_.epochs);
}

std::vector<Example> CorpusTraining::Sample(size_t size) const {
  std::vector<Example> examples = train_.Shuffled(options_.seed);
  size_t count = 0;
  for (int64 frames = 0; count < std::min(examples.size(), size) && frames < kMostFramesSampled;) {
    frames += examples[count++].frames.Size();
  }
  examples.resize(count);
  return examples;
}

Score CorpusTraining::Validate() {
  RenewStatistics();
  Score score = Evaluate(graph_, *valid_, MyShare(valid_->InOrder()));
  score.SumOver(cluster_);
  return score += valid_corpus_->ScoreOfSkipped();
}

void CorpusTraining::Save() const {
  optimizer_.CheckUpdates();
  if (checkpoint_.path.empty() || cluster_.Rank() != 0) return;
  Output output(checkpoint_.path);
  WriteCheckpoint(state_, nnet_, optimizer_, output);
  output.Close();
}

}  // namespace

BaseFloat LearningRate(const TrainOptions &options, int64 update, int64 num_updates) {
  const int64 warm_up = std::min<int64>(num_updates / 20, 200);
  const double peak = options.learning_rate;
  const double last = options.final_learning_rate;
  const double done = static_cast<double>(update - warm_up) /
                      static_cast<double>(std::max<int64>(num_updates - warm_up - 1, 1));
  double rate = peak;
  if (update < warm_up) {
    rate = peak * static_cast<double>(update + 1) / static_cast<double>(warm_up + 1);
  } else if (options.schedule == Schedule::kCosine) {
    rate = std::lerp(last, peak, (1 + std::cos(std::numbers::pi * done)) / 2);
  } else if (options.schedule == Schedule::kExponential) {
    rate = peak * std::pow(last / peak, done);
  }
  return static_cast<BaseFloat>(rate);
}

void AverageParameters(BaseFloat share, Nnet &other, Nnet &nnet) {
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    const std::vector<CuView> others = other.GetComponent(c).Parameters();
    const std::vector<CuView> own = nnet.GetComponent(c).Parameters();
    for (size_t p = 0; p < own.size(); ++p) {
      // By way of the difference, so that parameters which are equal stay exactly as they are.
      CuMatrix difference(own[p].rows, own[p].cols, Init::kUndefined);
      cu::Run(cu::Axpby{1, others[p], 0, difference});
      cu::Run(cu::Axpby{-1, own[p], 1, difference});
      cu::Run(cu::Axpby{share, difference, 1, own[p]});
    }
  }
}

std::vector<EpochRecord> Train(Model &model, TrainingRun run, TrainingListener &listener,
                               const Cluster &cluster) {
  const auto &[path, interval, resume] = run.checkpoint;
  if (resume && path.empty()) Fail("--resume needs a --checkpoint");
  if (!resume && IdentifyFile(path))
    Fail("{} is the checkpoint of an earlier run: go on with --resume, or remove it", Quoted(path));
  double ready = 0;
  cluster.Sum(
      std::span(&ready, 1));  // No process saves before all have looked for an old checkpoint.

  CorpusTraining training(model.nnet, run, listener, cluster);
  training.ResumeIfAsked();
  std::vector<EpochRecord> epochs = training.RunToEnd();
  // A decoder divides a hybrid model's posteriors by its priors.
  const Loss &loss = *run.train.loss;
  if (model.acoustic && loss.GetScope() == Loss::Scope::kFrame && loss.LearnsPosteriors() &&
      loss.Outputs()[0] == "output") {
    model.acoustic->priors = training.Priors();
  }
  return epochs;
}

}  // namespace nnetkit
