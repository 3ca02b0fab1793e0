#include "bin/device-flags.h"

#include "bin/kaldi/twins.h"
#include "matrix/log.h"
#include "nnet/inference/flags.h"

namespace nnetkit {

void DeviceFlags::Register(CommandLine &command) { RegisterDeviceFlags(command, *this); }

void DeviceFlags::Select(const CommandLine &command) const {
  HasKaldiName(command) ? SelectDeviceOrCpu(*this) : SelectDevice(*this);
  if (command.Verbosity() > 0) Log("computing on {}", DescribeDevice());
}

}  // namespace nnetkit
