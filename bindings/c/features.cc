// The C functions that compute features.

#include "bindings/c/boundary.h"
#include "matrix/features/feature-flags.h"

using namespace nnetkit;
using namespace nnetkit::capi;

struct nnetkit_feature_stream {
  FeatureStream stream;
};

namespace {

FeatureOptions OptionsOf(const char *const *flags) {
  return ParseFeatureFlags(Flags(flags).Words());
}

}  // namespace

nnetkit_status nnetkit_features(const float *samples, size_t count, const char *const *flags,
                                nnetkit_matrix *features) {
  return Status(
      [&] { HandOut(ComputeFeatures(List(samples, count), OptionsOf(flags)), features); });
}

nnetkit_status nnetkit_feature_stream_new(const char *const *flags,
                                          nnetkit_feature_stream **stream) {
  return Status([&] { New(stream, FeatureStream(OptionsOf(flags))); });
}

void nnetkit_feature_stream_free(nnetkit_feature_stream *stream) { delete stream; }

nnetkit_status nnetkit_feature_stream_accept(nnetkit_feature_stream *stream, const float *samples,
                                             size_t count, nnetkit_matrix *features) {
  return Status([&] { HandOut(Deref(stream).stream.Accept(List(samples, count)), features); });
}

nnetkit_status nnetkit_feature_stream_finish(nnetkit_feature_stream *stream,
                                             nnetkit_matrix *features) {
  return Status([&] { HandOut(Deref(stream).stream.Finish(), features); });
}
