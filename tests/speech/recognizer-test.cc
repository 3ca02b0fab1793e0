// The public recogniser and aligner, on the toy model.

#include "speech/recognizer.h"

#include <catch2/catch.hpp>
#include <filesystem>
#include <random>
#include <thread>

#include "matrix/error.h"
#include "speech/aligner.h"
#include "tests/scratch.h"
#include "tests/speech/toy.h"

namespace nnetkit {
namespace {

namespace fs = std::filesystem;

const std::string kLongSpeech = "..UA.AE.EIO.........OU.IAU.O.................AE.OU..";

std::vector<Recognition> Hear(Recognizer &recognizer, ConstVectorView samples,
                              size_t piece = SIZE_MAX) {
  std::vector<Recognition> results;
  for (size_t at = 0; at < samples.size(); at += std::min(piece, samples.size())) {
    std::ranges::move(recognizer.Accept(samples.subspan(at, std::min(piece, samples.size() - at))),
                      std::back_inserter(results));
  }
  std::ranges::move(recognizer.Finish(), std::back_inserter(results));
  return results;
}

/// The utterances that have words, with " | " between them.
std::string TextOf(const std::vector<Recognition> &results) {
  std::string text;
  for (const Recognition &result : results) {
    if (!result.words.empty()) text += (text.empty() ? "" : " | ") + result.Text();
  }
  return text;
}

std::string Heard(const SpeechModel &model, std::string_view sounds,
                  const Grammar *grammar = nullptr) {
  Recognizer recognizer(model, kToyRate);
  recognizer.SetGrammar(grammar);
  return TextOf(Hear(recognizer, ToySpeech(sounds)));
}

/// Every number of the results, exactly.
std::string Fingerprint(const std::vector<Recognition> &results) {
  std::string text;
  for (const Recognition &result : results) {
    text += fmt::format("{} {} {}:", result.start, result.end, result.score);
    for (const Word &word : result.words)
      text += fmt::format(" {} {} {} {}", word.text, word.start, word.end, word.confidence);
  }
  return text;
}

/// A copy of the toy, with HCLG.fst in place of its two graphs.
void CopyStaticToy(const fs::path &folder) {
  CopyToy(folder);
  for (const char *name : {"HCLr.fst", "Gr.fst", "disambig_tid.int"})
    fs::remove(folder / "graph" / name);
  for (const std::string name : {"HCLG.fst", "words.txt"})
    fs::copy(ToyPath("toy-parts/" + name), folder / "graph");
}

void AddTreeAndLexicon(const fs::path &folder) {
  fs::copy(ToyPath("toy-parts/tree"), folder / "am");
  fs::copy(ToyPath("toy-parts/align_lexicon.int"), folder / "graph/phones");
}

TEST_CASE("Speech gives its words, their times and their posteriors", "[speech]") {
  const ScratchFolder scratch;
  CopyStaticToy("static");
  const SpeechModel model(GENERATE(0, 1) == 0 ? ToyPath() : "static");
  const float rate = GENERATE(8000.0f, 44100.0f);
  Recognizer recognizer(model, rate);
  recognizer.SetAlternatives(2);
  const std::vector<Recognition> results = Hear(recognizer, ToySpeech(kLongSpeech, rate));
  REQUIRE(TextOf(results) == "go read green | blue stop o | red blue");
  const Word &green = results[0].words[2], &red = results[2].words[0];
  CHECK(green.start == Approx(8 * 0.12).margin(0.031));
  CHECK(green.end == Approx(11 * 0.12).margin(0.031));
  CHECK(red.start == Approx(45 * 0.12).margin(0.031));
  // Only the language model parts "red" from "read", by 2 at a scale of 0.9.
  CHECK(red.confidence == Approx(1 / (1 + std::exp(-1.8))).margin(0.02));
  CHECK(results[2].alternatives.at(1).Text() == "read blue");
  CHECK(results[2].alternatives[0].score - results[2].alternatives[1].score ==
        Approx(1.8).margin(0.01));
}

TEST_CASE("The result does not depend on the pieces or on the threads", "[speech][threads]") {
  const Vector samples = ToySpeech(kLongSpeech, 11025);
  const auto hear = [&](int32 threads, size_t piece) {
    Recognizer recognizer(SpeechModel(ToyPath(), {fmt::format("--num-threads={}", threads)}),
                          11025);
    return Fingerprint(Hear(recognizer, samples, piece));
  };
  const std::string wanted = hear(1, SIZE_MAX);
  for (const size_t piece : {7, 1000, 9999}) CHECK(hear(1, piece) == wanted);
  for (const size_t piece : {size_t{6000}, SIZE_MAX}) CHECK(hear(3, piece) == wanted);
}

TEST_CASE("Each of 64 callers on threads gets what it would get alone", "[speech][threads]") {
  const std::vector<std::string> flags = {"--num-threads=1"};
  const auto hear = [](const SpeechModel &model, size_t caller) {
    Recognizer recognizer(model, kToyRate);
    if (caller % 4 == 0) {
      const Grammar grammar(model, {"go read", "blue stop"}, {.strict = caller % 8 == 0});
      recognizer.SetGrammar(&grammar);
    }
    return Fingerprint(Hear(recognizer, ToySpeech(kLongSpeech.substr(caller % 16)), 800 + caller));
  };
  const SpeechModel shared(ToyPath(), flags), alone(ToyPath(), flags);
  std::vector<std::string> heard(64);
  std::vector<std::jthread> threads;
  threads.reserve(heard.size());
  for (size_t c = 0; c < heard.size(); ++c)
    threads.emplace_back([&, c] { heard[c] = hear(shared, c); });
  threads.clear();
  for (size_t c = 0; c < heard.size(); ++c) CHECK(heard[c] == hear(alone, c));
}

TEST_CASE("Partial results grow, and times go on after the audio has ended", "[speech]") {
  Recognizer recognizer(SpeechModel(ToyPath()), kToyRate);
  CHECK(recognizer.Partial().words.empty());
  CHECK(recognizer.Accept(ToySpeech("..EIO.OU..")).empty());
  CHECK(recognizer.Partial().Text() == "green blue");
  CHECK(recognizer.Partial(true).words.at(1).start == Approx(0.72).margin(0.031));
  CHECK(TextOf(recognizer.Finish()) == "green blue");
  CHECK(Hear(recognizer, ToySpeech(".IAU.")).at(0).words.at(0).start == Approx(1.32).margin(0.031));
  CHECK_THROWS_WITH(recognizer.Accept(Vector{0, NAN}), "sample 1 is nan");
}

TEST_CASE("Rescoring takes the graph's language model out, and a larger one in", "[speech]") {
  const ScratchFolder scratch;
  CopyStaticToy("model");
  CHECK(Heard(SpeechModel("model"), ".UA.AE.OU.EIO.AE.") == "go read blue green red");
  fs::create_directory("model/rescore");
  for (const std::string name : {"G.fst", "G.carpa"})
    fs::copy(ToyPath("toy-parts/" + name), "model/rescore");
  CHECK(Heard(SpeechModel("model"), ".UA.AE.OU.EIO.AE.") == "go red blue green read");
}

TEST_CASE("A grammar chooses among words, and a strict one refuses other speech", "[speech]") {
  const ScratchFolder scratch;
  CopyStaticToy("static");
  CHECK_THROWS_WITH(Grammar(SpeechModel("static"), {"go"}, {}),
                    Catch::Contains("align_lexicon.int"));
  AddTreeAndLexicon("static");
  const SpeechModel model(GENERATE(0, 1) == 0 ? ToyPath() : "static");
  const Grammar loose(model, {"Read green.", "go blue"}, {}),
      strict(model, {"read green", "go blue"}, {.strict = true});
  CHECK(Heard(model, ".AE.EIO.", &loose) == "read green");
  CHECK(Heard(model, ".OU.AE.", &loose) == "blue read");
  CHECK(Heard(model, ".AE.EIO.UA.OU.", &strict) == "read green go blue");
  for (const char *other : {".EIO.AE.", ".AE.", ".IAU."})
    CHECK(Heard(model, other, &strict) == "[unk]");
  CHECK(Heard(model, "....", &strict).empty());
  CHECK_THROWS_WITH(Grammar(model, {"go purple"}, {}), Catch::Contains("\"purple\""));
}

TEST_CASE("Extra words are heard, in the language model, in a grammar and in a transcript",
          "[speech]") {
  const ScratchFolder scratch;
  CopyToy("model");
  WriteFile("model/extra-words.txt", "\xef\xbb\xbfteal = green blue\r\n\r\n");
  WriteFile("more", "wow = /U I E/\nwhoa = /U I/\n");
  const SpeechModel model("model", {"--extra-words=more", "--extra-word-probability=0.2"});
  Recognizer recognizer(model, kToyRate);
  const std::vector<Recognition> results = Hear(recognizer, ToySpeech(".UIE.EIO.OU.UI.IAU."));
  REQUIRE(TextOf(results) == "wow teal whoa stop");
  CHECK(results[0].words[1].start == Approx(0.6).margin(0.031));
  CHECK(results[0].words[1].end == Approx(1.32).margin(0.031));
  const Grammar grammar(model, {"teal wow", "go"}, {});
  CHECK(Heard(model, ".EIO.OU.UIE.", &grammar) == "teal wow");
  Aligner aligner(model, "go whoa", kToyRate);
  aligner.Accept(ToySpeech(".UA..UI."));
  CHECK(aligner.Finish().at(1).start == Approx(0.6).margin(0.031));

  WriteFile("more", "a = red\nb = /A X/\n");
  CHECK_THROWS_WITH(SpeechModel("model", {"--extra-words=more"}),
                    Catch::Matches("more.*2.*phone \"X\".*"));
  WriteFile("model/graph/phones.txt", "<eps> 0\nA 1\n");
  CHECK_THROWS_WITH(SpeechModel("model", {"--extra-words=more"}),
                    Catch::Contains("phones.txt is missing or does not match"));
}

TEST_CASE("A typed transcript is aligned, and a wrong word scores low", "[speech]") {
  const ScratchFolder scratch;
  CopyStaticToy("static");
  AddTreeAndLexicon("static");
  const SpeechModel model(GENERATE(0, 1) == 0 ? ToyPath() : "static");
  Aligner aligner(model, "“Go, READ — bluegreen; stop!”", kToyRate);
  aligner.Accept(ToySpeech("..UA.AE.OUEIO..EOE."));
  const std::vector<AlignedWord> words = aligner.Finish();
  REQUIRE(words.size() == 4);
  CHECK(words[1].text == "read");
  CHECK(words[1].typed == "READ —");
  CHECK(words[2].text == "bluegreen");
  CHECK(words[2].start == Approx(0.96).margin(0.031));
  CHECK(words[2].end == Approx(1.56).margin(0.031));
  REQUIRE(words[2].phones.size() == 5);
  CHECK(words[2].phones[3].text == "I");
  CHECK(words[2].phones[3].start == Approx(1.32).margin(0.031));
  CHECK(words[2].confidence > 0.7);
  CHECK(words[3].confidence < 0.3);

  CHECK_THROWS_WITH(Aligner(model, "go Purple", kToyRate), Catch::Contains("\"Purple\""));
  Aligner hurried(model, "green green green", kToyRate);
  hurried.Accept(ToySpeech("E"));
  CHECK_THROWS_WITH(hurried.Finish(), Catch::Contains("does not fit"));
}

TEST_CASE("Kaldi's online folder is read, but no path in it is followed", "[speech]") {
  const ScratchFolder scratch;
  CopyToy("model");
  fs::rename("model/am/final.mdl", "model/final.mdl");
  fs::rename("model/ivector", "model/ivector_extractor");
  fs::rename("model/graph", "model/graph_small");
  fs::remove("model/conf/model.conf");
  WriteFile("model/frame_subsampling_factor", "3\n");
  WriteFile("model/conf/ivector_extractor.conf",
            "--diag-ubm=/far/away/final.dubm\n--max-count=100\n");
  const std::string online =
      "--feature-type=fbank\n--fbank-config=/far/away/conf/"
      "fbank.conf\n--endpoint.silence-phones=1:2\n";
  WriteFile("model/conf/online.conf", online);
  CHECK(Heard(SpeechModel("model"), ".UA.AE.") == "go read");
  WriteFile("model/conf/online.conf", online + "--add-pitch=true\n");
  CHECK_THROWS_WITH(SpeechModel("model"), Catch::Contains("pitch"));
}

TEST_CASE("A folder with a cut or garbled file gives words or an error that names a file",
          "[speech]") {
  const ScratchFolder scratch;
  CopyToy("model");
  const std::string name = GENERATE("graph/HCLr.fst", "graph/Gr.fst", "ivector/final.ie");
  const std::string path = "model/" + name, whole = ReadFile(path);
  WriteFile(path, whole.substr(0, whole.size() - 30));
  CHECK_THROWS_WITH(SpeechModel("model"), Catch::Contains(name));

  std::mt19937 random(1);
  int32 refused = 0;
  for (int32 trial = 0; trial < 100; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    WriteFile(path, bytes);
    try {
      Heard(SpeechModel("model"), ".UA.AE.");
    } catch (const Error &error) {
      ++refused;
      CHECK_THAT(error.what(), Catch::Contains("model/"));
    }
  }
  CHECK(refused > 10);
}

}  // namespace
}  // namespace nnetkit
