// Parses G.carpa, and looks n-grams up in it.

#include "speech/graph/const-arpa.h"

#include <bit>

#include "matrix/error.h"
#include "speech/graph/word-arcs.h"

namespace nnetkit {
namespace {

constexpr int64 kRecordHead = 3;

void ExpectBytes(ByteReader &reader, std::string_view bytes) {
  if (reader.ReadBytes(std::ssize(bytes)) != bytes) {
    Fail("this is not a model from arpa-to-const-arpa, or it is damaged before byte {}",
         reader.Position());
  }
}

/// Kaldi writes an integer after a byte that gives its size.
template <class T>
T ReadSized(ByteReader &reader) {
  const char size = sizeof(T);
  ExpectBytes(reader, {&size, 1});
  return reader.Read<T>();
}

}  // namespace

ConstArpa::ConstArpa(MappedFile file) : file_(std::move(file)) {
  InContext(file_.Name(), [&] {
    constexpr int32 kHighestOrder = 32;
    ByteReader reader(file_);
    ExpectBytes(reader, {"\0B", 2});
    ExpectBytes(reader, "<ConstArpaLm> <LmInfo> ");
    for (int32 *value : {&sentence_start_, &sentence_end_, &unknown_, &order_}) {
      *value = ReadSized<int32>(reader);
    }
    if (order_ < 1 || order_ > kHighestOrder) Fail("it is damaged: its order is {}", order_);
    ExpectBytes(reader, "</LmInfo> <LmStates> ");
    records_ = reader.ReadArray<int32>(ReadSized<int64>(reader));
    ExpectBytes(reader, "</LmStates> <LmUnigram> ");
    unigrams_ = reader.ReadArray<int64>(ReadSized<int32>(reader));
    ExpectBytes(reader, "</LmUnigram> <LmOverflow> ");
    distant_ = reader.ReadArray<int64>(ReadSized<int32>(reader));
    ExpectBytes(reader, "</LmOverflow> </ConstArpaLm>");
  });
}

ConstArpa::Ngram ConstArpa::AtRecord(int64 record) const {
  if (record < 0 || record > records_.size - kRecordHead || records_[record + 2] < 0 ||
      records_[record + 2] > (records_.size - record - kRecordHead) / 2) {
    Fail("{} is damaged: the record at {} is out of range", file_.Name(), record);
  }
  return {true, std::bit_cast<float>(records_[record]), record};
}

ConstArpa::Ngram ConstArpa::Unigram(int32 word) const {
  if (word < 0 || word >= unigrams_.size || unigrams_[word] <= 0) return {};
  return AtRecord(unigrams_[word] - 1);
}

ConstArpa::Ngram ConstArpa::Extend(int64 record, int32 word) const {
  if (record == kNoRecord) return {};
  const int64 first = record + kRecordHead;
  const int64 position =
      FindLabel({records_.Range(first, 0).data, records_[record + 2], 2 * sizeof(int32)}, word);
  if (position < 0) return {};
  const int32 entry = records_[first + 2 * position + 1];
  if (entry % 2 == 0) return {true, std::bit_cast<float>(entry)};
  const int32 distance = entry / 2;
  if (distance > 0) return AtRecord(record + distance);
  const bool listed = -distance < distant_.size && distant_[-distance] > 0;
  return AtRecord(listed ? distant_[-distance] - 1 : kNoRecord);
}

int64 ConstArpa::RecordOf(std::span<const int32> history) const {
  int64 record = Unigram(history[0]).record;
  for (const int32 word : history.subspan(1)) record = Extend(record, word).record;
  return record;
}

int32 ConstArpa::Known(int32 word) const {
  return Unigram(word).exists ? word : Unigram(unknown_).exists ? unknown_ : -1;
}

bool ConstArpa::Continues(std::span<const int32> history) const {
  return std::ssize(history) < order_ && RecordOf(history) != kNoRecord;
}

float ConstArpa::Cost(std::span<const int32> history, int32 word) const {
  float backoff_cost = 0;
  for (; !history.empty(); history = history.subspan(1)) {
    const int64 record = RecordOf(history);
    if (record == kNoRecord) continue;
    if (const Ngram ngram = Extend(record, word); ngram.exists) {
      return backoff_cost - ngram.log_probability;
    }
    backoff_cost -= std::bit_cast<float>(records_[record + 1]);
  }
  return backoff_cost - Unigram(word).log_probability;
}

}  // namespace nnetkit
