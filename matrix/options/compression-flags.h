#pragma once

// The flags that say whether, and how, a table of matrices is compressed.

#include "matrix/options/flag-set.h"

namespace nnetkit {

struct CompressionFlags {
  void Register(FlagSet &flags) {
    flags.Flag("compress", compress, "Write compressed matrices, which loses precision");
    flags.Flag("compression-method", method, 1, 7,
               "1: automatic; 2: for speech; 3, 5: two bytes, one byte; 4: int16; 6: uint8; "
               "7: from 0 to 1");
  }

  Compression Method() const { return compress ? Compression{method} : Compression::kNone; }

  bool compress = false;
  int32 method = 1;
};

}  // namespace nnetkit
