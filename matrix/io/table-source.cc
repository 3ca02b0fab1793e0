#include "matrix/io/table-source.h"

#include <algorithm>
#include <unordered_set>

#include "matrix/error.h"
#include "matrix/io/gzip.h"
#include "matrix/io/table-values.h"
#include "matrix/log.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

ScriptLine ParseScriptLine(std::string_view text) {
  const size_t gap = std::ranges::find_if(text, IsSpace) - text.begin();
  ScriptLine line{.key = std::string(text.substr(0, gap))};
  CheckWord(line.key, "key");
  std::string_view location = Trim(text.substr(gap));
  if (location.empty()) Fail("expected a key, white space and a file name, got {}", Quoted(text));
  if (location == "[" || location.starts_with("[ ")) Fail("this is an archive; read it with ark:");
  const size_t open = location.rfind('[');
  if (location.ends_with(']') && open != std::string_view::npos) {
    line.range = location.substr(open + 1, location.size() - open - 2);
    location = location.substr(0, open);
  }
  line.location = location;
  return line;
}

/// Empty at the end of the archive.
std::string ReadKey(Input &input) {
  while (IsSpace(input.Peek())) input.Get();
  if (input.Peek() < 0) return "";
  const bool first = input.Position() == 0;
  const std::string_view word =
      input.ReadWhile([](char c) { return !IsSpace(c); }, kMaxTokenLength + 1);
  if (first && (word.starts_with({"\0B", 2}) || word == "<Nnet3>" || word == "<TransitionModel>")) {
    Fail("this is a model or a single matrix, not an archive; are the arguments in order?");
  }
  if (word == "[") Fail("expected a key, got \"[\"; a single matrix is named without ark:");
  std::string key(WithoutByteOrderMark(word));
  CheckWord(key, "key");
  if (input.Peek() == ' ' || input.Peek() == '\t') input.Get();
  return key;
}

}  // namespace

std::vector<ScriptLine> ReadScript(const std::string &rxfilename) {
  std::vector<ScriptLine> lines;
  ForEachLine(Input(rxfilename), [&](auto text) { lines.push_back(ParseScriptLine(text)); });
  return lines;
}

void ClaimInput(FileClaim &claim, std::string_view rxfilename) {
  const InputName name(rxfilename);
  if (name.kind == InputName::kFile) claim.AddInput(name.target);
  if (name.kind == InputName::kStandard) claim.AddInput("/dev/stdin");
}

std::unique_ptr<Input> LocationCache::OpenArchive(InputName name) {
  const int64 offset = std::exchange(name.offset, 0);
  const std::string &path = name.target;
  const std::lock_guard lock(mutex_);
  const bool reuse = input_ && path == path_;
  std::unique_ptr<Input> input = reuse ? std::move(input_) : std::make_unique<Input>(name, path);
  if (input->IsGzipped()) {
    const auto [entry, is_new] = gzip_indexes_.try_emplace(path);
    const bool in_order = is_new || (reuse && offset >= input->Position());
    if (!in_order && !entry->second) entry->second = std::make_shared<GzipIndex>();
    input->UseIndex(entry->second);
  }
  return input;
}

void LocationCache::Load(const ScriptLine &line, const ValueReader &read) {
  const InputName name(line.location);
  const bool in_archive = name.offset > 0;
  std::unique_ptr<Input> input =
      in_archive ? OpenArchive(name) : std::make_unique<Input>(line.location);
  try {
    if (in_archive) input->Seek(name.offset);
    read(*input);
  } catch (const Error &error) {
    Fail("{}: {}{}", line.location, error.what(),
         in_archive && !line.range ? "; has the archive changed since the scp was written?" : "");
  }
  if (!in_archive) return input->Close();
  const std::lock_guard lock(mutex_);
  input_ = std::move(input);
  path_ = name.target;
}

TableSource::TableSource(const std::string &rspecifier)
    : specifier_(Specifier::ForReading(rspecifier)), name_(rspecifier) {
  if (specifier_.script.empty()) {
    archive_ = std::make_unique<Input>(specifier_.archive);
    ClaimInput(claim_, specifier_.archive);
    return;
  }
  lines_ = ReadScript(specifier_.script);
  ClaimInput(claim_, specifier_.script);
  std::unordered_set<std::string> targets;
  for (const ScriptLine &line : lines_) {
    const InputName name = InContext(name_, [&] { return InputName(line.location); });
    if (name.kind == InputName::kFile && targets.insert(name.target).second)
      claim_.AddInput(name.target);
  }
}

std::string TableSource::Describe(const std::string &key) const {
  return fmt::format("{}: entry {}", name_, key);
}

void TableSource::Load(const ScriptLine &line, const ValueReader &read) const {
  InContext(Describe(line.key), [&] { cache_.Load(line, read); });
}

bool TableSource::Try(const std::function<void()> &load) const {
  try {
    load();
    return true;
  } catch (const Error &error) {
    Tolerate(error, "skipping it");
    return false;
  }
}

bool TableSource::ReadNext(std::string &key, const ValueReader &read) {
  if (std::exchange(ended_, true)) return false;
  try {
    const std::string after = last_key_.empty() ? "" : ": after entry " + last_key_;
    key = InContext(name_ + after, [&] { return ReadKey(*archive_); });
    if (key.empty()) return false;
    last_offset_ = archive_->Position();
    InContext(Describe(key), [&] { read(*archive_); });
  } catch (const Error &error) {
    Tolerate(error, "ignoring the rest");
    return false;
  }
  last_key_ = key;
  ended_ = false;
  return true;
}

std::optional<std::string> TableSource::LastLocation() const {
  const InputName name(specifier_.archive);
  if (name.kind != InputName::kFile || !IsPlainArchive()) return std::nullopt;
  return fmt::format("{}:{}", name.target, last_offset_);
}

void TableSource::Tolerate(const Error &error, std::string_view consequence) const {
  if (!specifier_.permissive) throw error;
  Warn("{} ({})", error.what(), consequence);
}

}  // namespace nnetkit
