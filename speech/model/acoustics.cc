// Reads a folder's config files, with the defaults of its layout, and checks that its parts fit.

#include "speech/model/acoustics.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "matrix/error.h"
#include "matrix/features/feature-flags.h"
#include "matrix/io/input.h"
#include "matrix/text.h"
#include "nnet/model/model-file.h"

namespace nnetkit {
namespace {

using Layout = ModelFolder::Layout;

/// What Kaldi's online.conf says beside the decoding options. Only the last part of a path is used.
struct OnlineConf {
  void Register(FlagSet &flags) {
    flags.Flag("feature-type", feature_type, Role::kText, "mfcc or fbank");
    flags.Flag("add-pitch", add_pitch, "Append pitch");
    flags.Flag("mfcc-config", mfcc_config, Role::kText, "The MFCCs' flags");
    flags.Flag("fbank-config", fbank_config, Role::kText, "The filterbanks' flags");
    flags.Flag("cmvn-config", cmvn_config, Role::kText, "Normalise the network's input");
    flags.Ignore({"ivector-extraction-config", "global-cmvn-stats", "online-pitch-config",
                  "plp-config", "ivector-silence-weighting.silence-phones",
                  "ivector-silence-weighting.max-state-duration"});
  }

  std::string feature_type;
  bool add_pitch = false;
  std::string mfcc_config = "mfcc.conf";
  std::string fbank_config = "fbank.conf";
  std::string cmvn_config;
};

std::string FindConfig(const ModelFolder &folder, const std::string &path) {
  const std::string name = std::filesystem::path(path).filename();
  return name.ends_with(".conf") ? folder.Find({"conf/" + name, name}) : "";
}

void SetFlags(const std::vector<std::string> &words, DecodingOptions &decoding,
              LoadingOptions &loading) {
  FlagSet flags;
  decoding.Register(flags);
  loading.Register(flags);
  flags.AddStandardFlags();
  const std::vector<std::string> others = flags.SetFromWords(words);
  if (!others.empty()) Fail("expected a flag, got {}", Quoted(others[0]));
}

LoadingOptions LoadingOptionsIn(const std::vector<std::string> &words) {
  DecodingOptions unused;
  LoadingOptions loading;
  if (const char *precision = std::getenv("NNETKIT_PRECISION")) loading.precision = precision;
  SetFlags(words, unused, loading);
  return loading;
}

DecodingOptions ReadDecodingOptions(const ModelFolder &folder, OnlineConf &online) {
  constexpr float kVoskGraphScale = 0.9f, kLeastLatticeBeam = 6;
  DecodingOptions options;
  FlagSet flags;
  options.Register(flags);
  flags.Ignore({"beam-delta", "hash-ratio", "prune-interval", "prune-scale", "delta", "max-mem",
                "minimize", "phone-determinize", "word-determinize", "determinize-lattice",
                "determinize-max-delay", "determinize-min-chunk-size", "determinize-max-active",
                "extra-left-context-initial", "debug-computation", "verbose"});
  switch (folder.GetLayout()) {
    case Layout::kVosk:
      options.search.graph_scale = kVoskGraphScale;
      flags.SetFromFile(folder.Require({"conf/model.conf"}, "has the search's options"));
      break;
    case Layout::kFlatVosk:
      options.search = {.beam = 13, .max_active = 7000, .graph_scale = kVoskGraphScale};
      options.frame_subsampling_factor = 3;
      options.silence_phones = "1:2:3:4:5:6:7:8:9:10";
      break;
    case Layout::kKaldi:
      options.search.beam = 15;
      options.search.max_active = 7000;
      if (const std::string file = folder.Find({"frame_subsampling_factor"}); !file.empty()) {
        ForEachLine(Input(file), [&](std::string_view line) {
          flags.Set(fmt::format("--frame-subsampling-factor={}", line));
        });
      }
      online.Register(flags);
      flags.SetFromFile(folder.Find({"conf/online.conf"}));
      // Only chain models subsample, and their scores need no scale.
      if (options.frame_subsampling_factor > 1 && !flags.Given("acoustic-scale")) {
        options.search.acoustic_scale = 1;
      }
      break;
  }
  // Folders narrow this beam to make Kaldi's lattices cheap, which leaves most confidences at 1.
  options.search.lattice_beam = std::max(options.search.lattice_beam, kLeastLatticeBeam);
  return options;
}

FeatureOptions ReadFeatureOptions(const ModelFolder &folder, const OnlineConf &online) {
  const std::string pitch = folder.GetLayout() != Layout::kKaldi ? FindConfig(folder, "pitch.conf")
                            : online.add_pitch                   ? folder.Find({"conf/online.conf"})
                                                                 : "";
  if (!pitch.empty())
    Fail("{}: the model takes pitch features, which nnetkit cannot compute", pitch);
  const std::string mfcc = FindConfig(folder, online.mfcc_config);
  const std::string fbank = FindConfig(folder, online.fbank_config);
  const std::string type = !online.feature_type.empty()     ? online.feature_type
                           : mfcc.empty() && !fbank.empty() ? "fbank"
                                                            : "mfcc";
  if (type != "mfcc" && type != "fbank") {
    Fail("{}: the model takes {} features, which nnetkit cannot compute", folder.Path(),
         Quoted(type));
  }
  const std::string &config = type == "mfcc" ? mfcc : fbank;
  if (config.empty())
    Fail("{} has no conf/{}.conf, which says how to make features", folder.Path(), type);
  return ReadFeatureConfig(config, type == "mfcc" ? FeatureType::kMfcc : FeatureType::kFbank);
}

IvectorOptions ReadIvectorOptions(const ModelFolder &folder) {
  constexpr float kVoskMaxCount = 100;
  IvectorOptions options = {.max_count = kVoskMaxCount};
  if (folder.GetLayout() == Layout::kKaldi) {
    FlagSet flags;
    options.Register(flags);
    const std::string config = FindConfig(folder, "ivector_extractor.conf");
    if (!config.empty()) flags.SetFromFile(config);
  }
  const auto require = [&](const std::string &name) {
    return folder.Require({"ivector/" + name, "ivector_extractor/" + name, "conf/" + name},
                          "makes the i-vectors that the network takes");
  };
  options.ivector_extractor = require("final.ie");
  options.diag_ubm = require("final.dubm");
  options.lda_matrix = require("final.mat");
  options.global_cmvn_stats = require("global_cmvn.stats");
  options.splice_config = require("splice.conf");
  options.cmvn_config = require("online_cmvn.conf");
  return options;
}

void ReadPositions(const std::string &path, Phones &phones) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"nonword", "begin", "internal", "end", "singleton"});
  ForEachLine(Input(path), [&](std::string_view line) {
    const std::vector<std::string_view> fields = Words(line);
    const auto name = fields.size() == 2 ? std::ranges::find(kNames, fields[1]) : kNames.end();
    if (name == kNames.end())
      Fail("expected a phone and its place in a word, got {}", Quoted(line));
    const auto phone = Parse<int32>(fields[0]);
    if (phone < 1 || phone >= std::ssize(phones)) Fail("the acoustic model has no phone {}", phone);
    phones[phone].position = static_cast<PhonePosition>(name - kNames.begin() + 1);
  });
}

Phones ReadPhones(const ModelFolder &folder, const Transitions &transitions, std::string silences) {
  Phones phones(std::ranges::max(transitions, {}, &Transition::phone).phone + 1);
  if (const std::string path = folder.FindWithGraph("word_boundary.int"); !path.empty()) {
    ReadPositions(path, phones);
  }
  if (const std::string path = folder.FindWithGraph("silence.csl");
      silences.empty() && !path.empty()) {
    ForEachLine(Input(path), [&](std::string_view line) { silences = line; });
  }
  for (PhoneInfo &phone : phones) {
    phone.silence = silences.empty() && phone.position == PhonePosition::kNonword;
  }
  InContext("the silence phones of " + folder.Path(), [&] {
    for (const std::string_view number : Split(silences, ":,")) {
      const auto phone = Parse<int32>(number);
      if (phone > 0 && phone < std::ssize(phones)) phones[phone].silence = true;
    }
  });
  return phones;
}

}  // namespace

Acoustics::Acoustics(const std::string &path, const std::vector<std::string> &flags)
    : loading(LoadingOptionsIn(flags)), folder(path, loading.graph) {
  OnlineConf online;
  decoding = ReadDecodingOptions(folder, online);
  SetFlags(flags, decoding, loading);
  features = ReadFeatureOptions(folder, online);

  const std::string model_path = folder.AcousticModel();
  const Device cpu = OpenDevice({});
  const DeviceScope scope(cpu);
  Model model = ReadModel(model_path, ModelUse::kEngine);
  const std::optional<AcousticParts> &parts = model.acoustic;
  if (!parts) Fail("{} is a raw network, without a transition model", model_path);
  const TransitionModel transition_model = InContext(model_path, [&] {
    return TransitionModel::FromBytes(parts->transition_model, parts->binary);
  });
  transitions = transition_model.AllTransitions();
  phones = ReadPhones(folder, transitions, decoding.silence_phones);
  const ComputeOptions options = {.frame_subsampling_factor = decoding.frame_subsampling_factor,
                                  .use_priors = !parts->priors.empty(),
                                  .num_threads = loading.num_threads,
                                  .precision = loading.precision,
                                  .use_gpu = "no"};
  network =
      InContext(model_path, [&] { return PreparedModel::FromModel(std::move(model), options); });
  if (network->OutputDim() < transition_model.NumPdfs()) {
    Fail("{} has {} outputs for {} pdfs", model_path, network->OutputDim(),
         transition_model.NumPdfs());
  }

  const int32 dim = InContext(folder.Path(), [&] { return FeatureStream(features).Dim(); });
  const auto check_dim = [&](const std::string &file, int32 wanted) {
    if (wanted != dim)
      Fail("{} is for features of dimension {}, but the folder's have {}", file, wanted, dim);
  };
  check_dim(model_path, network->InputDim());
  const bool kaldi = folder.GetLayout() == Layout::kKaldi;
  const std::string cmvn_stats =
      !kaldi ? folder.Find({"am/global_cmvn.stats", "global_cmvn.stats"})
      : online.cmvn_config.empty()
          ? ""
          : folder.Require({"global_cmvn.stats", "ivector_extractor/global_cmvn.stats"},
                           "normalises the features");
  if (!cmvn_stats.empty()) {
    global_cmvn = FrameSums::Read(cmvn_stats);
    check_dim(cmvn_stats, global_cmvn->Dim());
    const std::string config = FindConfig(folder, online.cmvn_config);
    if (!config.empty()) cmvn_options.Read(config);
  }
  if (network->IvectorDim() == 0) return;
  ivectors.emplace(ReadIvectorOptions(folder));
  check_dim(ivectors->Options().global_cmvn_stats, ivectors->FeatureDim());
  if (ivectors->Dim() != network->IvectorDim()) {
    Fail("{} makes i-vectors of dimension {}, but {} takes {}",
         ivectors->Options().ivector_extractor, ivectors->Dim(), model_path, network->IvectorDim());
  }
}

}  // namespace nnetkit
