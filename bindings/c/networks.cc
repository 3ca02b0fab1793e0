// The C functions that read and change a network's parameters.

#include "bindings/c/boundary.h"
#include "nnet/model-weights.h"

using namespace nnetkit;
using namespace nnetkit::capi;

struct nnetkit_nnet {
  ModelWeights weights;
};

nnetkit_status nnetkit_nnet_read(const char *rxfilename, nnetkit_nnet **nnet) {
  return Status([&] { New(nnet, ModelWeights(Text(rxfilename))); });
}

void nnetkit_nnet_free(nnetkit_nnet *nnet) { delete nnet; }

nnetkit_status nnetkit_nnet_write(const nnetkit_nnet *nnet, const char *wxfilename, int binary) {
  return Status([&] { Deref(nnet).weights.Write(Text(wxfilename), binary != 0); });
}

nnetkit_status nnetkit_nnet_get_parameter(const nnetkit_nnet *nnet, size_t index, const char **name,
                                          nnetkit_matrix *value, int *is_vector) {
  return Status([&] {
    const auto &parameters = Deref(nnet).weights.Parameters();
    Deref(name) = nullptr;
    if (index >= parameters.size()) return;
    Deref(is_vector) = parameters[index].is_vector;
    HandOut(nnet->weights.Get(parameters[index].name), value);
    *name = parameters[index].name.c_str();
  });
}

nnetkit_status nnetkit_nnet_set_parameter(nnetkit_nnet *nnet, const char *name,
                                          const nnetkit_view *value) {
  return Status([&] { Deref(nnet).weights.Set(Text(name), ViewOf(Deref(value))); });
}

nnetkit_status nnetkit_nnet_scale_and_offset(const nnetkit_nnet *nnet, const char *component,
                                             nnetkit_matrix *rows) {
  return Status([&] { HandOut(Deref(nnet).weights.ScaleAndOffset(Text(component)), rows); });
}
