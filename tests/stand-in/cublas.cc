// The stand-in's cuBLAS. The linker sends the back end's dlopen here, and exports these functions.

#include "cublas_v2.h"

#include <cblas.h>
#include <dlfcn.h>

#include <bit>
#include <span>
#include <vector>

#include "tests/stand-in/machine.h"

namespace nnetkit::stand_in {
namespace {

struct Handle {
  Stream *stream = nullptr;
};

Handle &Of(cublasHandle_t handle) { return *reinterpret_cast<Handle *>(handle); }

cublasStatus_t Status(const Call &call) {
  return static_cast<cublasStatus_t>(call.Fault().value_or(0));
}

/// Column-major, as it is stored.
struct Operand {
  Operand(const void *data, cudaDataType type, int64 leading, cublasOperation_t operation,
          int64 rows, int64 cols)
      : data(data),
        bf16(type == CUDA_R_16BF),
        leading(static_cast<blasint>(leading)),
        form(operation == CUBLAS_OP_N ? CblasNoTrans : CblasTrans),
        rows(operation == CUBLAS_OP_N ? rows : cols),
        size(((operation == CUBLAS_OP_N ? cols : rows) - 1) * leading + this->rows) {}

  /// `room` is for the floats of a bfloat16 matrix.
  const float *Floats(std::vector<float> &room) const {
    if (!bf16) return static_cast<const float *>(data);
    for (const uint32 half : std::span(static_cast<const uint16_t *>(data), size)) {
      room.push_back(std::bit_cast<float>(half << 16U));
    }
    return room.data();
  }

  const void *data;
  bool bf16;
  blasint leading;
  CBLAS_TRANSPOSE form;
  int64 rows;
  int64 size;
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
extern "C" {

void *__real_dlopen(const char *name, int flags);

void *__wrap_dlopen(const char *name, int flags) {
  const bool installed =
      name == std::string("libcuda.so.1") || name == "libcublas.so." + Setting("CUBLAS", "13");
  return __real_dlopen(installed ? nullptr : "/absent/libcublas.so", flags);
}

const char *cublasGetStatusString(cublasStatus_t /*status*/) {
  return "the stand-in's cuBLAS error";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
  const Call call(__func__);
  if (!call.Fault()) *handle = reinterpret_cast<cublasHandle_t>(new Handle);
  return Status(call);
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  const Call call(__func__);
  delete &Of(handle);
  return Status(call);
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  const Call call(__func__);
  Of(handle).stream = reinterpret_cast<Stream *>(stream);
  return Status(call);
}

/// It multiplies in float32, whichever type of computing is asked for.
cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, int64_t m, int64_t n, int64_t k,
                               const void *alpha, const void *a_data, cudaDataType a_type,
                               int64_t lda, const void *b_data, cudaDataType b_type, int64_t ldb,
                               const void *beta, void *c_data, cudaDataType c_type, int64_t ldc,
                               cublasComputeType_t type, cublasGemmAlgo_t /*algorithm*/) {
  const Call call(__func__);
  if (call.Fault()) return Status(call);
  if ((a_type != CUDA_R_32F && (a_type != CUDA_R_16BF || type != CUBLAS_COMPUTE_32F)) ||
      b_type != a_type || c_type != CUDA_R_32F)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const Operand a(a_data, a_type, lda, op_a, m, k), b(b_data, b_type, ldb, op_b, k, n),
      c(c_data, c_type, ldc, CUBLAS_OP_N, m, n);
  for (const Operand &x : {a, b, c}) {
    if (std::min({m, n, k}) < 1 || x.leading < x.rows) return CUBLAS_STATUS_INVALID_VALUE;
    Require(call->KindOf(x.data, x.size * (x.bf16 ? 2 : 4)) == Machine::Memory::kDevice,
            "a product's matrices must lie within device memory");
  }
  call->Note("launch", "cuBLAS");
  const auto scalar = [](const void *value) { return *static_cast<const float *>(value); };
  call->Launch(*Of(handle).stream, [=, alpha = scalar(alpha), beta = scalar(beta)] {
    std::vector<float> a_room, b_room;
    cblas_sgemm(CblasColMajor, a.form, b.form, static_cast<blasint>(m), static_cast<blasint>(n),
                static_cast<blasint>(k), alpha, a.Floats(a_room), a.leading, b.Floats(b_room),
                b.leading, beta, static_cast<float *>(c_data), c.leading);
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)

}  // namespace nnetkit::stand_in
