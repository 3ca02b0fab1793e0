// Opens a folder's graphs, and chooses where pronunciations and phone contexts come from.

#include "speech/model/language.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "speech/graph/fst-language-model.h"
#include "speech/graph/ngram-model.h"
#include "speech/lexicon/lexicon-files.h"
#include "speech/model/graph-fit.h"

namespace nnetkit {
namespace {

/// A graph file whose header has been read.
struct OpenedFst {
  explicit OpenedFst(const std::string &path)
      : file(path), reader(file), header(InContext(path, [&] { return FstHeader(reader); })) {}

  Transducer AsTransducer() {
    return InContext(file.Name(), [&] { return Transducer(file, header, reader); });
  }

  std::unique_ptr<const LanguageModel> AsLanguageModel() {
    if (header.type != "ngram") return std::make_unique<FstLanguageModel>(AsTransducer());
    return InContext(file.Name(), [&] { return std::make_unique<NgramModel>(file, reader); });
  }

  MappedFile file;
  ByteReader reader;
  FstHeader header;
};

std::vector<int32> ReadSortedIds(const std::string &path) {
  std::vector<int32> ids;
  ForEachLine(Input(path), [&](std::string_view line) {
    for (const std::string_view id : Words(line)) ids.push_back(Parse<int32>(id));
  });
  std::ranges::sort(ids);
  return ids;
}

}  // namespace

Language::Language(const Acoustics &acoustics)
    : acoustics_(acoustics), transitions_(acoustics.transitions) {
  const ModelFolder &folder = acoustics.folder;
  ReadGraph();
  extra_words_file_ = acoustics.loading.extra_words;
  const std::string own_words = folder.Find({"extra-words.txt"});
  for (const std::string &file : {own_words, extra_words_file_}) {
    if (!file.empty()) AddExtraWords(file);
  }
  if (extra_words_file_.empty()) extra_words_file_ = own_words;
  if (lexicon_ && !extra_words_.empty()) {
    const LexiconSurvey &survey = Survey();
    if (survey.wider_contexts) {
      Fail("{}: extra words need a model whose phones depend on their left neighbour alone",
           extra_words_file_);
    }
    lexicon_->extension =
        ExtendLexicon(extra_words_, first_extra_, lexicon_->graph.Fst().NumStates(), survey,
                      Contexts(), acoustics.phones, transitions_);
    language_model_ = WithExtraWords(language_model_, extra_words_, first_extra_,
                                     acoustics.loading.extra_word_probability);
  }
  for (int32 label = first_extra_; const ExtraWord &word : extra_words_) {
    extra_labels_.emplace(word.spelling, label++);
  }
  if (lexicon_) {
    graph_ = std::make_unique<ComposedGraph>(lexicon_, language_model_, true);
    phone_loop_ = PhoneLoop::Of(lexicon_->graph.Fst(), transitions_, acoustics.phones);
  }

  if (const std::string carpa = folder.Find({"rescore/G.carpa"}); !carpa.empty()) {
    old_model_ = OpenedFst(folder.Require({"rescore/G.fst"}, "G.carpa takes the place of"))
                     .AsLanguageModel();
    new_model_ = std::make_unique<ConstArpa>(MappedFile(carpa));
  }
  if (const std::string rnnlm = folder.Find({"rnnlm"}); !rnnlm.empty()) {
    Warn("{} is left out: nnetkit does not rescore with a recurrent language model", rnnlm);
  }
}

void Language::ReadGraph() {
  const ModelFolder &folder = acoustics_.folder;
  const std::string whole = folder.FindWithGraph("HCLG.fst");
  if (whole.empty() && folder.FindWithGraph("HCLr.fst").empty() &&
      folder.FindWithGraph("Gr.fst").empty()) {
    folder.RequireWithGraph("HCLG.fst", "is the graph to search; nor has it HCLr.fst and Gr.fst");
  }
  OpenedFst opened(whole.empty() ? folder.RequireWithGraph("Gr.fst", "goes with HCLr.fst") : whole);
  if (whole.empty()) {
    lexicon_ = std::make_shared<Lexicon>(
        MappedFile(folder.RequireWithGraph("HCLr.fst", "goes with Gr.fst")));
    lexicon_->disambiguation_ids =
        ReadSortedIds(folder.RequireWithGraph("disambig_tid.int", "goes with HCLr.fst"));
    CheckGraphFits(lexicon_->graph.Fst(), lexicon_->disambiguation_ids, transitions_,
                   acoustics_.phones);
    language_model_ = opened.AsLanguageModel();
    unigram_ = language_model_->Unigram();
  } else {
    Transducer fst = opened.AsTransducer();
    CheckGraphFits(fst, {}, transitions_, acoustics_.phones);
    phone_loop_ = PhoneLoop::Of(fst, transitions_, acoustics_.phones);
    graph_ = std::make_unique<StaticGraph>(std::move(fst));
  }
  if (const std::string_view symbols = opened.header.output_symbols; symbols.empty()) {
    words_.emplace(MappedFile(folder.RequireWithGraph("words.txt", "spells the graph's words")));
  } else {
    InContext(opened.file.Name(), [&] { words_.emplace(opened.file, symbols); });
    opened.file.Release(opened.file.Bytes().substr(0, symbols.end() - opened.file.Bytes().begin()));
  }
  first_extra_ = std::max(words_->Size(), lexicon_ ? lexicon_->graph.LabelLimit() : 0);
}

void Language::AddExtraWords(const std::string &rxfilename) {
  const auto pronounce = [&](std::string_view spelling) {
    std::vector<Pronunciation> all;
    for (const Entry &entry : Entries(spelling)) {
      std::ranges::move(PronunciationsOf(entry), std::back_inserter(all));
    }
    return all;
  };
  ReadExtraWords(rxfilename, pronounce, acoustics_.phones, PhoneNames(), extra_words_);
}

const SearchGraph &Language::Graph() const {
  if (!lexicon_ && !extra_words_.empty()) {
    Fail(
        "{}: words cannot be added to HCLG.fst; HCLr.fst and Gr.fst would allow it, as would a "
        "grammar",
        extra_words_file_);
  }
  return *graph_;
}

std::shared_ptr<const SearchGraph> Language::GraphOf(WordAcceptor words) const {
  if (lexicon_) {
    return std::make_shared<ComposedGraph>(
        lexicon_, std::make_shared<FstLanguageModel>(Transducer("the grammar", std::move(words))),
        false);
  }
  const auto pronounce = [&](int32 label) { return PronunciationsOf({label, label}); };
  return std::make_shared<StaticGraph>(
      CompileGraph(words, pronounce, Contexts(), acoustics_.phones));
}

std::string_view Language::Spelling(int32 word) const {
  const int64 extra = int64{word} - first_extra_;
  if (extra >= 0 && extra < std::ssize(extra_words_)) return extra_words_[extra].spelling;
  return words_->Spelling(word);
}

int32 Language::Id(std::string_view spelling) const {
  const int32 id = words_->Find(spelling);
  const auto extra = extra_labels_.find(spelling);
  if (id != WordTable::kNoWord || extra == extra_labels_.end()) return id;
  return first_extra_ + extra_words_[extra->second - first_extra_].first_alike;
}

std::vector<Language::Entry> Language::Entries(std::string_view spelling) const {
  std::vector<Entry> entries;
  if (const int32 word = words_->Find(spelling); word > 0 && spelling != "#0") {
    if (!lexicon_) {
      if (LexiconFile().contains(word)) entries.push_back({word, word});
    } else if (const int32 label = language_model_->LabelOf(word);
               label != lexicon_->graph.FinalLabel() &&
               Contains(lexicon_->graph.NextLabels(lexicon_->graph.Fst().Start()), label)) {
      entries.push_back({label, word});
    }
  }
  for (auto [extra, end] = extra_labels_.equal_range(spelling); extra != end; ++extra) {
    entries.push_back({extra->second, Id(spelling)});
  }
  return entries;
}

float Language::UnigramCost(const Entry &entry) const {
  constexpr float kRareWord = 20;
  const auto arc = language_model_ ? language_model_->Follow(unigram_, entry.label) : std::nullopt;
  return arc ? arc->cost : kRareWord;
}

std::vector<Pronunciation> Language::PronunciationsOf(const Entry &entry) const {
  if (entry.label >= first_extra_) {
    return {AsOneWord(extra_words_[entry.label - first_extra_].phones, acoustics_.phones)};
  }
  if (!lexicon_) return LexiconFile().at(entry.word);
  return WalkPronunciations(*lexicon_, Survey(), acoustics_.transitions, acoustics_.phones,
                            entry.label);
}

const LexiconSurvey &Language::Survey() const {
  const std::lock_guard lock(recovering_);
  if (!survey_) {
    acoustics_.folder.RequireWithGraph("word_boundary.int", "tells where the graph's words end");
    survey_ = SurveyLexicon(*lexicon_, acoustics_.transitions, acoustics_.phones);
  }
  return *survey_;
}

const PhoneContexts &Language::Contexts() const {
  const std::lock_guard lock(recovering_);
  if (contexts_) return *contexts_;
  const ModelFolder &folder = acoustics_.folder;
  const std::initializer_list<std::string_view> trees = {"am/tree", "tree", "graph/tree"};
  if (!lexicon_)
    folder.Require(trees, "this needs with HCLG.fst; HCLr.fst and Gr.fst would do too");
  if (const std::string tree = folder.Find(trees); !tree.empty()) {
    return contexts_.emplace(acoustics_.transitions, acoustics_.phones, Tree(tree));
  }
  if (Survey().wider_contexts) {
    folder.Require(trees,
                   "this needs, since the model's phones depend on more than their left neighbour");
  }
  return contexts_.emplace(acoustics_.transitions, acoustics_.phones, Survey().contexts);
}

const std::vector<std::string> &Language::PhoneNames() const {
  const std::lock_guard lock(recovering_);
  if (!phone_names_) {
    std::string path = acoustics_.folder.FindWithGraph("phones.txt");
    if (path.empty()) path = acoustics_.folder.Find({"phones.txt", "am/phones.txt"});
    phone_names_ =
        path.empty() ? std::vector<std::string>() : ReadPhoneNames(path, acoustics_.phones);
  }
  return *phone_names_;
}

const std::map<int32, std::vector<Pronunciation>> &Language::LexiconFile() const {
  const std::lock_guard lock(recovering_);
  if (lexicon_file_) return *lexicon_file_;
  const ModelFolder &folder = acoustics_.folder;
  std::string spelled = folder.FindWithGraph("lexicon.txt");
  if (spelled.empty()) spelled = folder.Find({"lexicon.txt", "am/lexicon.txt"});
  if (!spelled.empty() && folder.FindWithGraph("align_lexicon.int").empty()) {
    return lexicon_file_.emplace(
        ReadSpelledLexicon(spelled, *words_, acoustics_.phones, PhoneNames()));
  }
  const std::string numbered =
      folder.RequireWithGraph("align_lexicon.int",
                              "this needs with HCLG.fst, along with the tree; lexicon.txt would "
                              "do, as would HCLr.fst and Gr.fst");
  return lexicon_file_.emplace(ReadAlignLexicon(numbered, acoustics_.phones));
}

}  // namespace nnetkit
