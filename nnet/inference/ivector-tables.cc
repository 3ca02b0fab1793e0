#include "nnet/inference/ivector-tables.h"

#include "matrix/error.h"
#include "matrix/log.h"

namespace nnetkit {

void IvectorTables::Register(FlagSet &flags) {
  flags.Flag("ivectors", vectors_rspecifier_, Role::kTableIn,
             "An rspecifier of i-vectors, by utterance or speaker");
  flags.Flag("utt2spk", speakers_rspecifier_, Role::kTableIn,
             "An rspecifier of speakers, for --ivectors by speaker");
  flags.Flag("online-ivectors", online_rspecifier_, Role::kTableIn,
             "An rspecifier of matrices of i-vectors");
  flags.Flag("online-ivector-period", online_period_,
             "Frames between the rows of --online-ivectors");
}

int32 IvectorTables::OnlinePeriod() const {
  if (online_rspecifier_.empty()) return 0;
  if (online_period_ < 1) Fail("--online-ivectors needs a positive --online-ivector-period");
  return online_period_;
}

void IvectorTables::Open(bool model_needs_them) {
  const bool whole = !vectors_rspecifier_.empty();
  const bool online = !online_rspecifier_.empty();
  if (whole && online) Fail("give --ivectors or --online-ivectors, not both");
  if (!model_needs_them) {
    if (whole || online) Warn("this output depends on no i-vector, so those given are not read");
    return;
  }
  if (!whole && !online) Fail("the model needs i-vectors: give --ivectors or --online-ivectors");
  if (online) online_.emplace(online_rspecifier_);
  if (whole) vectors_.emplace(vectors_rspecifier_);
  if (whole && !speakers_rspecifier_.empty()) speakers_.emplace(speakers_rspecifier_);
}

std::optional<Matrix> IvectorTables::Find(const std::string &utterance) {
  if (online_) {
    const Matrix *rows = online_->Find(utterance);
    return rows == nullptr ? std::nullopt : std::optional(*rows);
  }
  if (!vectors_) return Matrix();
  const Vector *vector = vectors_->Find(speakers_ ? speakers_->Value(utterance) : utterance);
  return vector == nullptr ? std::nullopt : std::optional(Matrix(AsRow(*vector)));
}

}  // namespace nnetkit
