// Declares each flag of a speech model.

#include "speech/model/options.h"

#include <cfloat>

#include "matrix/error.h"

namespace nnetkit {

void DecodingOptions::Register(FlagSet &flags) {
  constexpr int32 kLongestChunk = 10000;
  flags.Flag("beam", search.beam, FLT_MIN, FLT_MAX,
             "Drop paths that are this much worse than the best");
  flags.Flag("max-active", search.max_active, 1, INT32_MAX, "Most tokens at a frame");
  flags.Flag("min-active", search.min_active, 0, INT32_MAX, "Fewest tokens at a frame");
  flags.Flag("lattice-beam", search.lattice_beam, 0, FLT_MAX,
             "Keep paths within this, for confidences, alternatives and rescoring");
  flags.Flag("acoustic-scale", search.acoustic_scale, FLT_MIN, 1000, "Of the network's scores");
  flags.Flag("graph-scale", search.graph_scale, FLT_MIN, 1000, "Of the graph's costs");
  flags.Flag("frame-subsampling-factor", frame_subsampling_factor, 1, kLongestChunk,
             "Frames of features for each of the network's outputs");
  flags.Flag("frames-per-chunk", frames_per_chunk, 1, kLongestChunk,
             "Frames of features that are decoded at a time; more are faster, but come later");
  flags.Flag("ivector-silence-weighting.silence-weight", silence_weight, 0, 1,
             "What a frame of silence counts as, in the i-vector");
  flags.Flag("endpoint.silence-phones", silence_phones, Role::kText, "Their numbers, as in 1:2:3");
  for (int32 number = 1; EndpointRule & rule : endpoints.rules) {
    const std::string prefix = fmt::format("endpoint.rule{}.", number++);
    flags.Flag(prefix + "must-contain-nonsilence", rule.needs_speech, "Only after speech");
    flags.Flag(prefix + "min-trailing-silence", rule.min_silence, "In seconds");
    flags.Flag(prefix + "max-relative-cost", rule.max_cost, "Of ending here");
    flags.Flag(prefix + "min-utterance-length", rule.min_length, "In seconds");
  }
}

void LoadingOptions::Register(FlagSet &flags) {
  flags.Flag("graph", graph, Role::kText, "The graph's folder, if not the model's own");
  flags.Flag("extra-words", extra_words, Role::kFileIn,
             "Words to add, as lines of \"lucky = seven\" or \"niner = /N AY N/\"");
  flags.Flag("extra-word-probability", extra_word_probability, 1e-20f, 1,
             "Of each extra word, in the model's language model");
  flags.Flag("strict-margin", strict_margin,
             "How much more than free speech a strict grammar's phrase may cost");
  flags.Flag("precision", precision, Role::kText, "Of the network: fp32, bf16 or int8");
  flags.Flag("num-threads", num_threads, 0, 4096, "0 for the cores that the process may use");
}

void RecognizerFlags::Register(FlagSet &flags) {
  flags.Flag("strict-grammar", grammar.strict,
             "Hear whole phrases only, and [unk] for other speech");
  flags.Flag("alternatives", alternatives, 0, 1000,
             "In JSON, list this many of the best sentences");
}

SpeechModelFlags::SpeechModelFlags(FlagSet &flags) : flags_(flags) {
  decoding_.Register(flags);
  loading_.Register(flags);
}

std::vector<std::string> SpeechModelFlags::Given() const {
  FlagSet ours;
  const SpeechModelFlags names(ours);
  const std::map<std::string, std::string> values = flags_.Values();
  std::vector<std::string> words;
  for (const auto &[name, initial] : ours.Values()) {
    if (flags_.Given(name)) words.push_back(fmt::format("--{}={}", name, values.at(name)));
  }
  return words;
}

}  // namespace nnetkit
