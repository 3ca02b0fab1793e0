// Linked only where the shared library has an OpenBLAS of its own. OpenBLAS starts a thread for
// each core as it loads, and they would spin for a while and never be used.

#include <cblas.h>

// Only threaded builds of OpenBLAS have it.
extern "C" [[gnu::weak]] int blas_thread_shutdown_();

namespace {

/// This file follows OpenBLAS in the link, so OpenBLAS has started by now.
[[gnu::constructor]] void StopBlasThreads() {
  openblas_set_num_threads(1);
  if (blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
}

}  // namespace
