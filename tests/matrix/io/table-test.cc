#include "matrix/io/table.h"
#include "matrix/error.h"

#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <random>

#include "matrix/io/symbol-table.h"
#include "tests/matrix/flat.h"
#include "tests/scratch.h"

namespace nnetkit {
namespace {

using Catch::Contains;
using namespace std::string_literals;
using test::Flat;

/// Entries a, b and c of 2, 3 and 4 rows, in which element (r, c) is 10 r + c.
void WriteFeatures(const std::string &wspecifier) {
  TableWriter<Matrix> writer(wspecifier);
  for (const char key : {'a', 'b', 'c'}) {
    Matrix matrix(key - 'a' + 2, 3);
    for (int32 r = 0; r < matrix.NumRows(); ++r) {
      for (int32 c = 0; c < 3; ++c) matrix(r, c) = static_cast<float>(10 * r + c);
    }
    writer.Write({key}, matrix);
  }
  writer.Close();
}

/// Each key with its number of rows.
std::string Summary(const std::string &rspecifier, Shard shard = {}) {
  SequentialReader<Matrix> reader(rspecifier, shard);
  std::string summary;
  while (const auto entry = reader.Next())
    summary += entry->key + std::to_string(entry->value.NumRows());
  return summary;
}

template <class T>
void CheckRoundTrip(const T &value, const std::string &text) {
  for (const char *options : {"ark,scp", "ark,t,scp"}) {
    TableWriter<T> writer(options + ":t.ark,t.scp"s);
    writer.Write("é", value);
    writer.Write("z", value);
    writer.Close();
    for (const char *rspecifier : {"ark:t.ark", "scp:t.scp"}) {
      CHECK((RandomAccessReader<T>(rspecifier).Value("z") == value));
    }
  }
  CHECK(ReadFile("t.ark") == "é " + text + "z " + text);
}

TEST_CASE("Each type of value survives a table, and has Kaldi's text", "[table]") {
  const ScratchFolder folder;
  CheckRoundTrip<Vector>({1, 0.5}, " [ 1 0.5 ]\n");
  CheckRoundTrip<int32>(-7, "-7 \n");
  CheckRoundTrip<float>(0.9f, "0.9 \n");
  CheckRoundTrip<std::string>("speaker", "speaker\n");
  CheckRoundTrip<std::vector<int32>>({4, 4, 9}, "4 4 9 \n");
  CheckRoundTrip<std::vector<int32>>({}, "\n");
  CheckRoundTrip<Posterior>({{{1, 0.25}, {2, 0.75}}, {}}, "[ 1 0.25 2 0.75 ] [ ] \n");
}

/// What the process has read from files so far.
int64 BytesRead() { return std::stoll(ReadFile("/proc/self/io").substr("rchar:"s.size())); }

Matrix RandomIntegers(int32 rows, int32 cols) {
  static std::mt19937 random(1);
  Matrix matrix(rows, cols);
  for (float &value : std::span(matrix.View().data, matrix.View().Size())) {
    value = static_cast<float>(random() % 1000);
  }
  return matrix;
}

TEST_CASE("Ranges of rows equal those of the whole, and cost about one read of it", "[table]") {
  const ScratchFolder folder;
  const auto [wspecifier, compression] = GENERATE(table<std::string, Compression>({
      {"ark,scp:f,f.scp", Compression::kNone},
      {"ark,scp:f,f.scp", Compression::kSpeechFeature},
      {"ark,scp:f,f.scp", Compression::kTwoByte},
      {"ark,scp:f,f.scp", Compression::kOneByte},
      {"ark,t,scp:f,f.scp", Compression::kNone},
  }));
  TableWriter<Matrix> writer(wspecifier, compression);
  writer.Write("a", RandomIntegers(20000, 5));
  writer.Close();
  const IndexedTable<Matrix> table("scp:f.scp");
  const Matrix whole = table.Load(0);
  std::string ranges;
  for (int32 t = 0; t < 20000; t += 200) {
    ranges += "r f:2[" + std::to_string(t) + ":" + std::to_string(t + 199) + ",1:3]\n";
  }
  WriteFile("ranges.scp", ranges);

  const int64 before = BytesRead();
  SequentialReader<Matrix> reader("scp:ranges.scp");
  for (int32 t = 0; const auto entry = reader.Next(); t += 200) {
    REQUIRE(Flat(entry->value) == Flat(whole.View().RowRange(t, 200).ColRange(1, 3)));
    REQUIRE(Flat(table.LoadRows(0, t, 200)) == Flat(whole.View().RowRange(t, 200)));
  }
  const int64 cost = BytesRead() - before;
  CHECK(cost < 3 * std::ssize(ReadFile("f")));
  CHECK(table.LoadRows(0, 19990, 50).NumRows() == 10);
}

TEST_CASE("An scp into a gzipped archive is not unpacked again for each entry", "[table]") {
  const ScratchFolder folder;
  constexpr int32 kCount = 100;
  std::vector<Matrix> values;
  TableWriter<Matrix> writer("ark,scp:f.gz,f.scp");
  for (int32 i = 0; i < kCount; ++i) {
    writer.Write(std::to_string(i), values.emplace_back(RandomIntegers(1000, 10)));
  }
  writer.Close();
  // Going back to the start for each entry would take 50 passes.
  const auto [step, most_passes] = GENERATE(std::pair(1, 2), std::pair(37, 15));
  const IndexedTable<Matrix> table("scp:f.scp");
  const int64 before = BytesRead();
  for (int32 i = 0; i < kCount; ++i) {
    REQUIRE(Flat(table.Load(i * step % kCount)) == Flat(values[i * step % kCount]));
  }
  const int64 cost = BytesRead() - before;
  CHECK(cost < most_passes * std::ssize(ReadFile("f.gz")));
}

TEST_CASE("Zeros may follow a gzip stream", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark:f.gz");
  const std::string padded = ReadFile("f.gz") + std::string(100000, '\0');
  WriteFile("f.gz", padded + padded);
  CHECK(Summary("ark:f.gz") == "a2b3c4a2b3c4");
  WriteFile("f.gz", padded + "junk");
  CHECK_THROWS_WITH(Summary("ark:f.gz"), Contains("damaged"));
}

TEST_CASE("A key that comes twice is named", "[table]") {
  const ScratchFolder folder;
  WriteFile("labels", "a 1\nb 2\na 3\n");
  CHECK_THROWS_WITH(RandomAccessReader<int32>("ark:labels").Value("a"),
                    Contains("\"a\" occurs twice"));
  CHECK_THROWS_WITH(IndexedTable<int32>("ark:labels").RequireUniqueKeys(),
                    Contains("\"a\" occurs twice"));
}

TEST_CASE("Labels and symbols are read as people save them", "[table]") {
  const ScratchFolder folder;
  WriteFile("labels", "\xef\xbb\xbfyes\t1 \r\n\r\n  no   0");
  CHECK(RandomAccessReader<int32>("ark:labels").Value("yes") == 1);
  CHECK(RandomAccessReader<std::string>("ark:labels").Value("no") == "0");
  const SymbolTable symbols("labels");
  CHECK(symbols.Number("yes") == 1);
  CHECK(symbols.Name(0) == "no");
  CHECK_THROWS_WITH(symbols.Number("yse"), Contains("did you mean \"yes\""));

  // Neither a missing value nor a spare one may shift the entries after it.
  for (const char *text : {"a\nb 1\n", "a 1 2\nb 1\n"}) {
    WriteFile("bad", text);
    CHECK_THROWS_WITH(SequentialReader<int32>("ark:bad").Next(), Contains("entry a"));
    CHECK_THROWS_WITH(SymbolTable("bad"), Contains("bad:1"));
  }
  WriteFile("twice", "a 1\nb 1\na 2\n");
  CHECK_THROWS_WITH(SymbolTable("twice"), Contains("twice:2"));
  CHECK_THROWS_WITH(RandomAccessReader<int32>("ark:twice").Find("z"), Contains("occurs twice"));
}

TEST_CASE("Every way of reading finds the same entries", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark,scp:f.ark,f.scp");
  WriteFeatures("ark,t,scp:t.gz,t.scp");
  WriteFile("own.scp", "a a.mat\nb b.mat\nc c.mat\n");
  WriteFeatures("scp:own.scp");
  for (const char *rspecifier :
       {"ark:f.ark", "scp:f.scp", "ark,bg: cat f.ark |", "ark:t.gz", "scp:t.scp", "scp:own.scp"}) {
    CAPTURE(rspecifier);
    CHECK(Summary(rspecifier) == "a2b3c4");
    CHECK(Summary(rspecifier, {1, 2}) == "a2c4");
    CHECK(Summary(rspecifier, {2, 2}) == "b3");

    RandomAccessReader<Matrix> by_key(rspecifier);
    CHECK(by_key.Value("c").NumRows() == 4);
    CHECK(by_key.Find("d") == nullptr);
    CHECK(by_key.Value("a").NumRows() == 2);

    const IndexedTable<Matrix> by_number(rspecifier);
    CHECK(by_number.Size() == 3);
    CHECK(by_number.Find("b") == 1);
    for (const int index : {2, 0, 1}) CHECK(by_number.Load(index).NumRows() == index + 2);
  }
}

TEST_CASE("The options s and cs are used, and checked", "[table]") {
  const ScratchFolder folder;
  WriteFile("sorted", "a 1\nc 3\nd oops\n");
  RandomAccessReader<int32> reader("ark,s,cs:sorted");
  CHECK(reader.Find("b") == nullptr);
  CHECK(reader.Value("c") == 3);
  CHECK_THROWS_WITH(reader.Find("a"), Contains("option cs"));
  WriteFile("unsorted", "b 1\na 3\n");
  CHECK_THROWS_WITH(RandomAccessReader<int32>("ark,s:unsorted").Find("c"), Contains("option s"));
}

TEST_CASE("An scp range selects rows and columns", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark:f.ark");
  const auto load = [](const std::string &range) {
    WriteFile("f.scp", "x f.ark:2" + range);
    return IndexedTable<Matrix>("scp:f.scp").Load(0);
  };
  const Matrix corner = load("[1:1,1:2]");
  CHECK(Vector(corner.Row(0).begin(), corner.Row(0).end()) == Vector{11, 12});
  CHECK(load("[:,2:2]")(1, 0) == 12);
  CHECK(load("[1:4]").NumRows() == 1);
  for (const char *range : {"[1:5]", "[2:2]", "[1:0]", "[-1:0]", "[:,0:3]", "[]", "[1]"}) {
    CHECK_THROWS_WITH(load(range), Contains("entry x") && Contains("range"));
  }
}

TEST_CASE("A damaged table names the entry, unless it is permissive", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark:f.ark");
  WriteFile("cut.ark", ReadFile("f.ark").substr(0, 70));
  CHECK_THROWS_WITH(Summary("ark:cut.ark"), Contains("entry b") && Contains("cut short"));
  CHECK(Summary("ark,p:cut.ark") == "a2");
  WriteFile("f.scp", "stale f.ark:9\na f.ark:2\nlost gone.ark:2\n");
  CHECK_THROWS_WITH(Summary("scp:f.scp"), Contains("entry stale") && Contains("archive changed"));
  CHECK_THROWS_WITH(Summary("scp:f.scp", {3, 3}), Contains("gone.ark"));
  CHECK(Summary("scp:f.scp", {2, 3}) == "a2");
  CHECK(Summary("scp,p:f.scp") == "a2");
  CHECK(IndexedTable<Matrix>("scp,p:f.scp").Size() == 1);

  // What Kaldi writes for an empty compressed matrix.
  WriteFile("empty.ark", "e \0BCM junk"s + std::string(16, '\0') + ReadFile("f.ark"));
  CHECK(Summary("ark:empty.ark") == "e0a2b3c4");
}

TEST_CASE("Mistakes in specifiers are explained", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark:f.ark");
  WriteFile("model", "\0B<Nnet3> \n"s);
  CHECK_THROWS_WITH(Summary("f.ark"), Contains("ark:f.ark"));
  CHECK_THROWS_WITH(Summary("f.scp"), Contains("scp:f.scp"));
  CHECK_THROWS_WITH(Summary("akr:f.ark"), Contains("did you mean \"ark\""));
  CHECK_THROWS_WITH(Summary("ark,x:f.ark"), Contains("unknown option \"x\""));
  CHECK_THROWS_WITH(Summary("scp:f.ark"), Contains("binary"));
  CHECK_THROWS_WITH(Summary("ark:model"), Contains("not an archive"));
  CHECK_THROWS_WITH(WriteFeatures("ark,scp:one"), Contains("ark,scp:FILE.ark,FILE.scp"));
  CHECK_THROWS_WITH(WriteFeatures("ark,scp:one,./one"), Contains("same file"));
  CHECK_THROWS_WITH(TableWriter<int32>("ark:k").Write("two words", 1), Contains("not a valid key"));
}

TEST_CASE("A table in memory is indexed as one in a file is", "[table]") {
  const IndexedTable<Vector> table("mine", {{"a", {1, 2, 3}}, {"b", {4}}, {"a", {}}});
  CHECK(table.Load(table.Find("b").value()) == Vector{4});
  CHECK(table.LoadRows(0, 1, 5) == Vector{2, 3});
  CHECK_THROWS_WITH(table.RequireUniqueKeys(), Contains("mine") && Contains("twice"));
}

TEST_CASE("A table replaces the old one only when it is closed", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark,scp:t.ark,t.scp");
  TableWriter<Matrix>("ark,scp:t.ark,t.scp").Write("big", Matrix(1000, 100));
  CHECK_THROWS_WITH(WriteFeatures("ark,scp:t.ark,/dev/full"), Contains("No space"));
  CHECK(Summary("scp:t.scp") == "a2b3c4");
  CHECK_THROWS_WITH(WriteFeatures("ark,scp:new,./new"), Contains("same file"));

  TableWriter<Matrix> in_place("ark,f:t.ark");
  in_place.Write("d", Matrix(5, 1));
  CHECK(Summary("ark:t.ark") == "d5");
}

TEST_CASE("A forked worker disturbs none of its parent's tables", "[table][fork]") {
  const ScratchFolder folder;
  TableWriter<Matrix> large("ark:large.ark");
  for (const char *key : {"a", "b", "c"}) large.Write(key, Matrix(5000, 4));
  large.Close();
  SequentialReader<Matrix> file("ark:large.ark");
  SequentialReader<Matrix> command("ark:cat large.ark |");
  std::optional<TableWriter<Matrix>> writer("ark:| cat >piped.ark");
  writer->Write("a", Matrix(1, 1));
  std::array<int, 2> hold{};
  REQUIRE(pipe(hold.data()) == 0);

  const pid_t worker = fork();
  if (worker == 0) {
    close(hold[1]);
    const auto throws = [](const auto &use) {
      try {
        use();
        return false;
      } catch (const Error &) {
        return true;
      }
    };
    const bool refused =
        throws([&] { command.Next(); }) && throws([&] { writer->Write("z", Matrix(1, 1)); });
    const bool reads_on = file.Next().value().key == "a" && file.Next().value().key == "b";
    char byte = 0;
    const bool outlived_close = read(hold[0], &byte, 1) == 0;
    writer.reset();
    _exit(refused && reads_on && outlived_close ? 0 : 1);
  }
  writer->Close();  // It would wait for ever if the worker held the pipe.
  for (const int end : hold) close(end);
  int status = -1;
  waitpid(worker, &status, 0);
  CHECK(status == 0);
  CHECK(Summary("ark:piped.ark") == "a1");
  for (const char *key : {"a", "b", "c"}) {
    CHECK(file.Next().value().key == key);
    CHECK(command.Next().value().key == key);
  }
}

TEST_CASE("An output that is an input is refused before it is emptied", "[table]") {
  const ScratchFolder folder;
  WriteFeatures("ark,scp:f.ark,f.scp");
  REQUIRE(link("f.ark", "alias.ark") == 0);
  WriteFile("other.ark", "kept");
  {
    const SequentialReader<Matrix> reader("scp:f.scp");
    for (const char *wspecifier : {"ark:f.ark", "ark,t:./alias.ark", "ark,scp:other.ark,f.scp"}) {
      CHECK_THROWS_WITH(WriteFeatures(wspecifier), Contains("also an input"));
    }
  }
  CHECK(Summary("scp:f.scp") == "a2b3c4");
  CHECK(ReadFile("other.ark") == "kept");
  CHECK_NOTHROW(WriteFeatures("ark:f.ark"));
}

}  // namespace
}  // namespace nnetkit
