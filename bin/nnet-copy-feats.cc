#include "bin/feature-writer.h"
#include "bin/progress.h"
#include "bin/tools.h"
#include "matrix/io/specifier.h"
#include "matrix/io/table-values.h"

namespace nnetkit {
namespace {

void CopyTable(const std::string &from, const std::string &to, Shard shard,
               const FeatureWriterOptions &options) {
  SequentialReader<Matrix> reader(from, shard);
  FeatureWriter writer(to, options);
  Progress progress(reader.Size());
  while (const auto entry = reader.Next()) {
    writer.Write(entry->key, entry->value);
    progress.Add(entry->value.NumRows());
  }
  writer.Close();
  progress.Finish(from, shard.index > 1);
}

void CopyOneMatrix(const std::string &from, const std::string &to, Encoding encoding) {
  Matrix matrix;
  Input input(from);
  try {
    ReadValue(input, matrix);
  } catch (const Error &error) {
    Fail("{}: {}; if it is a table, it needs the prefix ark: or scp:", input.Name(), error.what());
  }
  input.Close();
  Output output(to, Output::kAtomic);
  WriteValue(output, encoding, matrix);
  output.Close();
}

}  // namespace

void NnetCopyFeats(CommandLine &command) {
  FeatureWriterOptions options;
  Shard shard;
  bool binary = true;
  command.Describe(
      "Copies a table of features, or one matrix if neither argument has ark: or scp:.",
      "--compress scp:feats.scp ark,scp:small.ark,small.scp");
  options.Register(command);
  command.Flag("shard", shard, "Copy only every N-th entry, starting with the I-th");
  command.Flag("binary", binary, "Write a single matrix in binary; a table takes ark,t: for text");
  const auto [from, to] = command.Parse("FEATS-IN", "FEATS-OUT");

  if (IsSpecifier(from) || IsSpecifier(to)) {
    CopyTable(from, to, shard, options);
  } else {
    CopyOneMatrix(from, to, {binary, options.Method()});
  }
}

}  // namespace nnetkit
