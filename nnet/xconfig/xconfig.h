#pragma once

// Xconfigs: networks written one layer to a line. Each layer expands to lines of a plain config.

#include <string>
#include <vector>

#include "nnet/nnet.h"

namespace nnetkit {

/// One line of the plain config.
struct ExpandedLine {
  std::string origin;  ///< The file, line and layer that it came from.
  std::string text;
  std::string matrix_file;  ///< The file that a fixed affine map names, if this line is one.
  Matrix matrix;            ///< That file's contents, where the layer itself computes them.
};

/// Looks at the name and the first word of `input`, and consumes nothing.
bool IsXconfig(Input &input);

/// The layers may read any node of `existing`. With `ref`, random matrices stand in for files.
std::vector<ExpandedLine> ExpandXconfig(Input &input, const Nnet &existing, bool ref);

/// As ApplyConfig: the lines' components and nodes replace any of the same names.
void ApplyExpandedLines(const std::vector<ExpandedLine> &lines, uint64 seed, Nnet &nnet);

/// Applies a file that holds an xconfig or a plain config.
void ApplyConfigFile(const std::string &rxfilename, uint64 seed, Nnet &nnet);

/// Writes the plain config, and each computed matrix to the file that the config names.
void WriteExpandedLines(const std::vector<ExpandedLine> &lines, const std::string &wxfilename);

}  // namespace nnetkit
