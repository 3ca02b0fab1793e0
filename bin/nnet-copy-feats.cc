// nnet-copy-feats: copies, converts or compresses features.

#include "bin/feature-writer.h"
#include "bin/progress.h"
#include "bin/tools.h"
#include "matrix/io/specifier.h"
#include "matrix/io/table-values.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

void CopyTable(const std::string &from, const std::string &to, Shard shard, bool vectors,
               const FeatureWriterOptions &options) {
  SequentialReader<Array> reader(from, shard);
  Progress progress(reader.Size());
  auto entry = reader.Next();
  vectors = vectors || (entry && entry->value.kind == Array::kVector);
  const auto copy = [&](auto &&writer, const auto &view) {
    for (; entry; entry = reader.Next()) {
      const Array &array = entry->value;
      if (array.kind == (vectors ? Array::kMatrix : Array::kVector)) {
        Fail("{}: entry {} is a {}", from, Quoted(entry->key),
             vectors ? "matrix, among vectors" : "vector, among matrices");
      }
      writer.Write(entry->key, view(array.values));
      progress.Add(array.values.NumRows());
    }
    progress.Finish(from, shard.index > 1);
    writer.Close();
  };
  if (!vectors) {
    copy(FeatureWriter(to, options), [](const Matrix &values) { return values.View(); });
  } else if (options.compress || !options.lengths.empty()) {
    Fail("{} holds vectors, which take neither --compress nor --write-num-frames", from);
  } else {
    copy(TableWriter<Vector>(to), [](const Matrix &values) { return values.Row(0); });
  }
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
  Output output(to);
  WriteValue(output, encoding, matrix);
  output.Close();
}

}  // namespace

void NnetCopyFeats(CommandLine &command) {
  FeatureWriterOptions options;
  Shard shard;
  bool binary = true;
  bool vectors = false;
  command.Describe(
      "Copies a table of features or vectors, or one matrix if neither argument has ark: or scp:.",
      "--compress scp:feats.scp ark,scp:small.ark,small.scp");
  options.Register(command);
  command.Flag("shard", shard, "Copy only every N-th entry, starting with the I-th");
  command.Flag("binary", binary, "Write a single matrix in binary; a table takes ark,t: for text");
  command.Flag("vectors", vectors,
               "Take a text table's [ 1 2 ] as a vector, not as a matrix of one row");
  const auto [from, to] =
      command.Parse(Rewritten(FileOrTableIn("FEATS-IN")), FileOrTableOut("FEATS-OUT"));

  if (IsSpecifier(from) || IsSpecifier(to)) {
    CopyTable(from, to, shard, vectors, options);
  } else {
    if (vectors) Fail("--vectors is for tables");
    CopyOneMatrix(from, to, {binary, options.Method()});
  }
}

}  // namespace nnetkit
