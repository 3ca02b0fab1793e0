// The C functions of models and their streams.

#include <atomic>

#include "bindings/c/boundary.h"
#include "nnet/inference/flags.h"

using namespace nnetkit;
using namespace nnetkit::capi;

struct nnetkit_model {
  PreparedModel model;
};

struct nnetkit_stream {
  Stream stream;
  std::atomic<bool> busy = false;
};

namespace {

ComputeOptions ParseComputeFlags(const char *const *words) {
  Flags flags(words);
  DeviceOptions device;
  ComputeOptions options;
  RegisterDeviceFlags(flags, device);
  RegisterGraphFlags(flags, options);
  RegisterChunkFlags(flags, options);
  RegisterPostProcessingFlags(flags, options);
  flags.Flag("online-ivector-period", options.online_ivector_period, 0, INT32_MAX, "");
  flags.Parse();
  CompleteChunkFlags(flags, options);
  options.use_gpu = device.use_gpu;
  options.gpu_index = device.gpu_index;
  options.precision = device.precision;
  options.num_threads = device.num_threads;
  return options;
}

/// Marks streams as in use while it lives, so that a host's race is an error and not a crash.
class Claim {
 public:
  explicit Claim(size_t count) { streams_.reserve(count); }
  Claim(const Claim &) = delete;
  Claim &operator=(const Claim &) = delete;
  ~Claim() {
    for (nnetkit_stream *stream : streams_) stream->busy = false;
  }

  Stream &Add(nnetkit_stream *stream) {
    if (Deref(stream).busy.exchange(true)) {
      Fail("stream {} is given twice, or is in use by another thread", streams_.size());
    }
    return streams_.emplace_back(stream)->stream;
  }

 private:
  std::vector<nnetkit_stream *> streams_;
};

}  // namespace

nnetkit_status nnetkit_model_read(const char *rxfilename, const char *const *flags,
                                  nnetkit_model **model) {
  return Status([&] { New(model, PreparedModel(Text(rxfilename), ParseComputeFlags(flags))); });
}

nnetkit_status nnetkit_model_from_bytes(const void *bytes, size_t size, const char *const *flags,
                                        nnetkit_model **model) {
  return Status([&] {
    const std::string_view contents(List(static_cast<const char *>(bytes), size).data(), size);
    New(model, PreparedModel::FromBytes(contents, ParseComputeFlags(flags)));
  });
}

void nnetkit_model_free(nnetkit_model *model) { delete model; }

nnetkit_status nnetkit_model_shape(const nnetkit_model *model, nnetkit_shape *shape) {
  return Status([&] {
    const PreparedModel &own = Deref(model).model;
    Deref(shape) = {own.InputDim(), own.IvectorDim(), own.OutputDim(), own.LeftContext(),
                    own.RightContext()};
  });
}

nnetkit_status nnetkit_model_compute(const nnetkit_model *model, size_t count,
                                     const nnetkit_view *features, const nnetkit_view *ivectors,
                                     nnetkit_matrix *outputs) {
  return Status([&] {
    const auto ivector_views = ViewsOf(ivectors, ivectors == nullptr ? 0 : count);
    HandOut(Deref(model).model.ComputeBatch(ViewsOf(features, count), ivector_views),
            List(outputs, count));
  });
}

nnetkit_status nnetkit_model_embed(const nnetkit_model *model, size_t count,
                                   const nnetkit_view *features, const char *const *flags,
                                   nnetkit_matrix *xvectors) {
  return Status([&] {
    Flags command(flags);
    XvectorOptions options;
    RegisterXvectorFlags(command, options);
    command.Parse();
    HandOut(Deref(model).model.Embed(ViewsOf(features, count), options), xvectors);
  });
}

nnetkit_status nnetkit_stream_new(const nnetkit_model *model, const float *ivector, size_t dim,
                                  nnetkit_stream **stream) {
  return Status([&] { New(stream, Stream(Deref(model).model, List(ivector, dim))); });
}

void nnetkit_stream_free(nnetkit_stream *stream) { delete stream; }

nnetkit_status nnetkit_stream_set_ivector(nnetkit_stream *stream, const float *ivector,
                                          size_t dim) {
  return Status([&] { Claim(1).Add(stream).SetIvector(List(ivector, dim)); });
}

nnetkit_status nnetkit_streams_accept(size_t count, const nnetkit_piece *pieces,
                                      nnetkit_matrix *outputs) {
  return Status([&] {
    const std::span results = List(outputs, count);
    Claim claim(count);
    std::vector<Stream::Piece> all;
    all.reserve(count);
    for (const auto &[stream, frames, ends] : List(pieces, count)) {
      all.push_back({&claim.Add(stream), ViewOf(frames), ends != 0});
    }
    HandOut(Stream::AcceptAll(all), results);
  });
}
