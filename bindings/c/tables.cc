// The C functions that read and write tables.

#include "bindings/c/boundary.h"
#include "matrix/io/table-values.h"
#include "matrix/options/compression-flags.h"

using namespace nnetkit;
using namespace nnetkit::capi;

struct nnetkit_reader {
  std::unique_ptr<SequentialReader<Array>> table;
  std::string key;
};

struct nnetkit_writer {
  std::unique_ptr<TableWriter<ArrayView>> table;  ///< Null once it is closed.
};

nnetkit_status nnetkit_reader_new(const char *rspecifier, const char *const *flags,
                                  nnetkit_reader **reader) {
  return Status([&] {
    Flags command(flags);
    Shard shard;
    command.Flag("shard", shard, "");
    command.Parse();
    New(reader, std::make_unique<SequentialReader<Array>>(Text(rspecifier), shard));
  });
}

void nnetkit_reader_free(nnetkit_reader *reader) { delete reader; }

nnetkit_status nnetkit_reader_next(nnetkit_reader *reader, const char **key, nnetkit_matrix *value,
                                   int *is_vector) {
  return Status([&] {
    auto entry = Deref(reader).table->Next();
    Deref(key) = nullptr;
    if (!entry) return;
    Deref(is_vector) = entry->value.kind != Array::kMatrix;
    HandOut(std::move(entry->value.values), value);
    reader->key = std::move(entry->key);
    *key = reader->key.c_str();
  });
}

nnetkit_status nnetkit_writer_new(const char *wspecifier, const char *const *flags,
                                  nnetkit_writer **writer) {
  return Status([&] {
    Flags command(flags);
    CompressionFlags options;
    options.Register(command);
    command.Parse();
    New(writer, std::make_unique<TableWriter<ArrayView>>(Text(wspecifier), options.Method()));
  });
}

void nnetkit_writer_free(nnetkit_writer *writer) { delete writer; }

nnetkit_status nnetkit_writer_write(nnetkit_writer *writer, const char *key,
                                    const nnetkit_view *value, int is_vector) {
  return Status([&] {
    if (!Deref(writer).table) Fail("the table is closed");
    const ConstMatrixView values = ViewOf(Deref(value));
    if (is_vector && values.rows != 1) Fail("a vector is one row, not {}", values.rows);
    writer->table->Write(Text(key), {values, is_vector != 0});
  });
}

nnetkit_status nnetkit_writer_close(nnetkit_writer *writer) {
  return Status([&] {
    if (const auto table = std::move(Deref(writer).table)) table->Close();
  });
}
