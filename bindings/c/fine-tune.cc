// Fine-tuning a model's folder, for C.

#include "speech/fine-tune/fine-tune.h"

#include "bindings/c/boundary.h"

using namespace nnetkit;
using namespace nnetkit::capi;

nnetkit_status nnetkit_fine_tune(const char *folder, const char *data, const char *new_folder,
                                 const char *const *words, nnetkit_fine_tuning *result) {
  return Status([&] {
    nnetkit_fine_tuning &report = Deref(result);
    FineTuneOptions options;
    Flags flags(words);
    options.Register(flags);
    flags.Parse();
    TrainingListener silent;
    const auto [sentences, characters, before, after] =
        FineTuneFolder(Text(folder), Text(data), Text(new_folder), options, silent);
    report = {sentences, characters, before, after};
  });
}
