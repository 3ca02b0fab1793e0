#pragma once

// Exports a feed-forward network to ONNX.

#include <string>

#include "nnet/nnet.h"

namespace nnetkit::exporter {

/// Each field has the meaning of nnet-export-onnx's flag of the same name.
struct ExportOptions {
  std::string output_node = "output";
  int32 frame_subsampling_factor = 1;
  bool xvector = false;
  int32 min_chunk_size = 100;
};

/// The bytes of an ONNX file. Refuses, naming the node, what it cannot express.
std::string ExportOnnx(const Nnet &nnet, const ExportOptions &options);

}  // namespace nnetkit::exporter
