// Text, bytes, tokens and matrices.

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>

#include "matrix/error.h"
#include "matrix/io/compressed.h"
#include "matrix/io/file.h"
#include "matrix/text.h"
#include "matrix/threads.h"
#include "tests/matrix/flat.h"
#include "tests/scratch.h"

namespace nnetkit {
namespace {

using Catch::Contains;
using namespace std::string_literals;
using test::Flat;

Matrix RandomMatrix(int32 rows, int32 cols) {
  std::mt19937 random(rows + cols);
  std::normal_distribution<float> normal(3, 10);
  Matrix matrix(rows, cols);
  for (int32 r = 0; r < rows; ++r) {
    for (float &value : matrix.Row(r)) value = normal(random);
  }
  return matrix;
}

template <class T>
T Decode(const std::string &bytes) {
  Input input = Input::FromBytes(bytes);
  T value{};
  TokenReader(input).Read(value);
  return value;
}

template <class T>
std::string Encode(const T &value, bool binary) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter(output, binary).Write(value);
  return bytes;
}

std::string Compress(ConstMatrixView matrix, Compression method) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, true);
  WriteCompressed(writer, matrix, method);
  return bytes;
}

void Save(const std::string &wxfilename, std::string_view bytes,
          Output::Mode mode = Output::kInPlace) {
  Output output(wxfilename, mode);
  output.Write(bytes);
  output.Close();
}

std::string Lines(const std::string &rxfilename) {
  std::string joined;
  ForEachLine(Input(rxfilename), [&](std::string_view line) { joined.append(line) += '/'; });
  return joined;
}

TEST_CASE("Numbers and booleans are read in their usual spellings", "[text]") {
  for (const char *text : {"150", "+150", " 150\t", "150.", "1.5E2", ".15e+3"}) {
    CHECK(Parse<int32>(text) == 150);
    CHECK(Parse<float>(text) == 150);
  }
  CHECK(Parse<float>("1e-60") == 0);
  CHECK(Parse<float>("-Infinity") == -INFINITY);
  CHECK(std::isnan(Parse<float>("-NaN")));
  for (const char *text : {"true", "True", "T", "1", "YES", "on"}) CHECK(Parse<bool>(text));
  for (const char *text : {"false", "FALSE", "f", "0", "no", "Off"}) CHECK(!Parse<bool>(text));
}

TEST_CASE("Ambiguous and impossible numbers are refused by name", "[text]") {
  CHECK_THROWS_WITH(Parse<float>("0,5"), Contains("\"0,5\"") && Contains("decimal point"));
  CHECK_THROWS_WITH(Parse<float>("1e39"), Contains("out of range"));
  CHECK_THROWS_WITH(Parse<int32>("2147483648"), Contains("out of range"));
  CHECK_THROWS_WITH(Parse<bool>("trained"), Contains("trained"));
  for (const char *text : {"", "1.5", "nan", "+-1", "0x10", "12 3", "7a"}) {
    CHECK_THROWS_WITH(Parse<int32>(text), Contains("whole number"));
  }
}

TEST_CASE("A number is parsed without reading past its text", "[text]") {
  // The text ends where unreadable memory begins.
  const size_t page = sysconf(_SC_PAGESIZE);
  void *pages = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  char *end = static_cast<char *>(pages) + page;
  REQUIRE(mprotect(end, page, PROT_NONE) == 0);
  const auto at_end = [&](std::string_view text) {
    std::ranges::copy(text, end - text.size());
    return std::string_view(end - text.size(), text.size());
  };
  CHECK(Parse<int32>(at_end("1e3")) == 1000);
  CHECK(std::isnan(Parse<float>(at_end("nan"))));
  CHECK(std::isinf(Parse<double>(at_end("inf"))));
  for (const char *text : {"nan", "nan(", "inf"}) {
    CHECK_THROWS_AS(Parse<int32>(at_end(text)), Error);
  }
  munmap(pages, 2 * page);
}

TEST_CASE("Messages quote text safely and suggest the nearest word", "[text]") {
  CHECK(Quoted("é\n\xff") == "\"é\\x0a\\xff\"");
  CHECK(Quoted(std::string(9999, 'x')).size() < 200);
  const std::vector<std::string> known = {"dim", "block-dim", "target-rms"};
  CHECK(DidYouMean("target-rsm", known) == "; did you mean \"target-rms\"?");
  CHECK(DidYouMean("epsilon", known).empty());
}

TEST_CASE("Lines are the same however the file was saved", "[io]") {
  const ScratchFolder folder;
  for (const char *text : {"a b\nc\n",
                           "\xef\xbb\xbf"
                           "a b\r\nc",
                           "\n\ta b \r\rc\r",
                           "a b\n\xef\xbb\xbf"
                           "c\n"}) {
    for (const char *name : {"é 1.txt", "é 1.gz"}) {
      Save(name, text);
      CHECK(Lines(name) == "a b/c/");
    }
  }
  CHECK(ReadFile("é 1.gz").starts_with("\x1f\x8b"));
  CHECK(Lines("cat 'é 1.gz' 'é 1.gz' |") == "a b/c/a b/c/");
  CHECK(Lines("é 1.gz:2") == "b/c/");
}

TEST_CASE("Inputs that are not what they should be are named", "[io]") {
  const ScratchFolder folder;
  const auto lines_of = [](const std::string &bytes) {
    WriteFile("file", bytes);
    return Lines("file");
  };
  CHECK_THROWS_WITH(Lines("absent"), Contains("absent: No such file"));
  CHECK_THROWS_WITH(Lines("."), Contains("directory"));
  CHECK_THROWS_WITH(lines_of("version https://git-lfs.github.com/spec/v1\n"), Contains("LFS"));
  CHECK_THROWS_WITH(lines_of("\xff\xfex\0"s), Contains("UTF-16"));
  CHECK_THROWS_WITH(lines_of("a\nb\0B"s), Contains("file:2") && Contains("binary"));
  CHECK_THROWS_WITH(Lines("file:5"), Contains("offset 5 is beyond"));
  CHECK_THROWS_WITH(Lines("/dev/zero"), Contains("too long"));

  Save("good.gz", "some text\n");
  std::string packed = ReadFile("good.gz");
  CHECK_THROWS_WITH(lines_of(packed.substr(0, packed.size() - 3)), Contains("cut short"));
  packed[packed.size() - 6] ^= 1;
  CHECK_THROWS_WITH(lines_of(packed), Contains("damaged"));
}

TEST_CASE("Seeking agrees with the file, packed or not", "[io]") {
  const ScratchFolder folder;
  const std::string bytes = Encode(RandomMatrix(300, 100), true);
  std::mt19937 random(1);
  for (const char *name : {"plain", "packed.gz"}) {
    Save(name, bytes);
    Input input(name);
    for (int i = 0; i < 50; ++i) {
      const size_t position = random() % bytes.size();
      std::string piece(random() % (bytes.size() - position) >> (i % 8), '\0');
      input.Seek(static_cast<int64>(position));
      input.Read(piece.data(), piece.size());
      CHECK((piece == bytes.substr(position, piece.size())));
    }
  }
}

TEST_CASE("A failing command or a full disk is an error, and never a signal", "[io]") {
  const std::string much(1 << 20, 'x');
  CHECK_THROWS_WITH(Lines("echo a; exit 3 |"), Contains("exit 3") && Contains("status 3"));
  CHECK_THROWS_WITH(Input("echo a; exit 3 |").Close(), Contains("status 3"));
  CHECK_NOTHROW(Input("yes |").Close());
  CHECK_THROWS_WITH(Save("| cat >/dev/null; exit 4", "a"), Contains("status 4"));
  CHECK_THROWS_WITH(Save("| exit 5", much), Contains("status 5"));
  CHECK_THROWS_WITH(Save("| true", much), Contains("before it had read"));
  CHECK_THROWS_WITH(Save("/dev/full", "a", Output::kAtomic), Contains("/dev/full: No space"));
}

TEST_CASE("A failing command is an error in a host that ignores SIGCHLD", "[io]") {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  CHECK(Lines("echo a | cat |") == "a/");
  CHECK_THROWS_WITH(Lines("echo a; exit 3 |"), Contains("status 3"));
  CHECK_THROWS_WITH(Save("| cat >/dev/null; exit 4", "a"), Contains("status 4"));
  std::signal(SIGCHLD, before);
}

TEST_CASE("Only an explicit pipe runs a command, and only if allowed", "[io]") {
  const ScratchFolder folder;
  Save("$(touch ran); x.gz", "a");
  CHECK(Lines("$(touch ran); x.gz") == "a/");
  CHECK_THROWS_WITH(ReadMatrix("touch ran |"), Contains("must be a file"));
  AllowPipes(false);
  CHECK_THROWS_WITH(Lines("touch ran |"), Contains("--allow-pipes"));
  CHECK_THROWS_WITH(Save("| touch ran", ""), Contains("--allow-pipes"));
  AllowPipes(true);
  CHECK(!IdentifyFile("ran"));
}

TEST_CASE("An atomic output is the old file until it is closed", "[io]") {
  const ScratchFolder folder;
  WriteFile("model", "old");
  REQUIRE(chmod("model", 0640) == 0);
  REQUIRE(symlink("model", "link") == 0);
  {
    Output abandoned("link", Output::kAtomic);
    abandoned.Write("half");
    abandoned.Flush();
    CHECK(ReadFile("model") == "old");
  }
  CHECK(Lines("ls |") == "link/model/");
  Save("link", "new", Output::kAtomic);
  CHECK(ReadFile("model") == "new");
  CHECK(Lines("stat -c '%a %F' link model |") == "777 symbolic link/640 regular file/");
}

TEST_CASE("Values have Kaldi's bytes", "[io]") {
  CHECK(Encode(int32{258}, true) == "\0B\4\2\1\0\0"s);
  CHECK(Encode(true, true) == "\0BT"s);
  CHECK(Encode(Vector{1}, true) == "\0BFV \4\1\0\0\0\0\0\x80\x3f"s);
  CHECK(Encode(IntPairs{{-1, 0}, {0, 1}}, false) == "[ -1,0 0,1 ]\n");
  CHECK(Encode(Decode<Matrix>("[0.1 2;3 4]"), false) == " [\n  0.1 2 \n  3 4 ]\n");
  CHECK(Encode(Matrix(0, 5), true) == "\0BFM \4\0\0\0\0\4\0\0\0\0"s);
  CHECK(Flat(Decode<Matrix>("\0BDM \4\1\0\0\0\4\1\0\0\0\0\0\0\0\0\0\xf8\x3f"s)) == Vector{1.5});
}

TEST_CASE("Values read back exactly, in text and binary", "[io]") {
  const bool binary = GENERATE(false, true);
  const auto check = [&]<class T>(const T &value) {
    CHECK(Decode<T>(Encode(value, binary)) == value);
  };
  check(false);
  check(INT32_MIN);
  check(1e-42f);
  check(1.0 / 3);
  check(Flat(RandomMatrix(1, 77)));
  check(Vector{});
  check(std::vector<int32>{-1, 0, 7});
  check(IntPairs{{-1, 0}, {2, 3}});
  const Matrix matrix = RandomMatrix(37, 13);
  const ConstMatrixView strided = matrix.View().ColRange(2, 7);
  const auto back = Decode<Matrix>(Encode(strided, binary));
  CHECK(back.NumCols() == 7);
  CHECK(Flat(back) == Flat(strided));
}

TEST_CASE("A large matrix arrives whole through a pipe", "[io]") {
  const ScratchFolder folder;
  Matrix matrix(3000, 1000);
  for (int32 r = 0; r < matrix.NumRows(); ++r) matrix(r, r % 1000) = static_cast<float>(r);
  Save("big", Encode(matrix, true));
  Input input("cat big |");
  Matrix back;
  TokenReader(input).Read(back);
  REQUIRE(back.NumRows() == 3000);
  CHECK(std::memcmp(back.View().data, matrix.View().data, sizeof(float) * 3000 * 1000) == 0);
}

TEST_CASE("A matrix cut off anywhere is reported as cut short", "[io]") {
  const Matrix matrix = RandomMatrix(9, 2);
  for (const std::string &bytes :
       {Encode(matrix, true), Compress(matrix, Compression::kSpeechFeature),
        Compress(matrix, Compression::kTwoByte), " [\n 1 2\n 3 4 ]"s}) {
    for (size_t size = 1; size < bytes.size(); ++size) {
      CHECK_THROWS_WITH(Decode<Matrix>(bytes.substr(0, size)), Contains("cut short"));
    }
  }
  CHECK_THROWS_WITH(Decode<Matrix>(""), Contains("empty"));
}

TEST_CASE("Wrong types and sizes are refused without allocating", "[io]") {
  const std::string most = "\4\xff\xff\xff\x7f";
  CHECK_THROWS_WITH(Decode<Matrix>("\0BFM "s + most + "\4\0\0\0\1"s),
                    Contains("2147483647 x 16777216"));
  CHECK_THROWS_WITH(Decode<Matrix>("\0BFM "s + most + most), Contains("the limit is"));
  CHECK_THROWS_WITH(Decode<Vector>("\0BDV "s + most), Contains("cut short"));
  CHECK_THROWS_WITH(Decode<IntPairs>("\0B"s + most), Contains("cut short"));
  CHECK_THROWS_WITH(Decode<Vector>("\0BFV \4\xff\xff\xff\xff"s), Contains("size of -1"));
  CHECK_THROWS_WITH(Decode<Matrix>(Encode(Vector{1}, true)), Contains("got a vector"));
  CHECK_THROWS_WITH(Decode<Vector>("[ 1\n2 ]"), Contains("got a matrix"));
  CHECK_THROWS_WITH(Decode<Matrix>("[ 1 2\n3 ]"), Contains("row 2 has 1"));
  CHECK_THROWS_WITH(Decode<Matrix>("[ 1,5 ]"), Contains("1,5"));
  CHECK_THROWS_WITH(Decode<float>(std::string(5000, '1')), Contains("too long"));
}

TEST_CASE("Compression is accurate to its step, on any shape", "[io]") {
  using enum Compression;
  for (const int32 rows : {1, 2, 4, 9, 300}) {
    const Matrix matrix = RandomMatrix(rows, 5);
    const Vector values = Flat(matrix);
    const float range = std::ranges::max(values) - std::ranges::min(values);
    for (const auto &[method, steps] :
         {std::pair(kSpeechFeature, 63.0), {kTwoByte, 65535}, {kOneByte, 255}}) {
      CHECK_THAT(Flat(Decode<Matrix>(Compress(matrix, method))),
                 Catch::Matchers::Approx(values).margin(0.52 * range / steps));
    }
  }
  const auto integers = Decode<Matrix>("[ 0 17 255 ]");
  CHECK(Flat(Decode<Matrix>(Compress(integers, kInt16))) == Flat(integers));
  CHECK(Flat(Decode<Matrix>(Compress(integers, kUint8))) == Flat(integers));
  CHECK(Flat(Decode<Matrix>(Compress(Matrix(20, 2), kAutomatic))) == Vector(40));
  CHECK(Compress(Matrix(8, 1), kAutomatic).starts_with("\0BCM2 "s));
  CHECK(Compress(Matrix(9, 1), kAutomatic).starts_with("\0BCM "s));
  CHECK_THROWS_WITH(Compress(Decode<Matrix>("[ 1 nan ]"), kTwoByte), Contains("nan"));
}

TEST_CASE("The tightest CPU quota counts, under either version of control groups", "[system]") {
  const ScratchFolder folder;
  const auto put = [](const std::filesystem::path &path, std::string_view text) {
    std::filesystem::create_directories(path.parent_path());
    WriteFile(path, text);
  };
  put("v2/proc/self/cgroup", "0::/pods/one/job\n");
  put("v2/sys/fs/cgroup/pods/one/job/cpu.max", "max 100000\n");
  CHECK_FALSE(CpuQuota("v2"));
  put("v2/sys/fs/cgroup/pods/one/cpu.max", "800000 100000\n");
  put("v2/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  CHECK(CpuQuota("v2") == 3);

  put("v1/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  put("v1/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  put("v1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(CpuQuota("v1"));
  put("v1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  CHECK(CpuQuota("v1") == 4);
}

}  // namespace
}  // namespace nnetkit
