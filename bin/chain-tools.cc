#include "bin/chain-tools.h"

#include <future>

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "matrix/threads.h"
#include "nnet/inference/flags.h"

namespace nnetkit {

void ChainFlags::Register(CommandLine &command) {
  device.Register(command);
  command.Flag("leaky-hmm-coefficient", mmi.leaky_hmm_coefficient, 0, 1,
               "The weight of a jump to any state of the denominator");
  command.Flag("xent-regularize", mmi.xent_regularize, 0, 1e6f,
               "The weight of the cross-entropy of each output's node NAME-xent");
  command.Flag("l2-regularize", mmi.l2_regularize, 0, 1e6f,
               "The weight of half the outputs' squares");
  command.Flag("out-of-range-regularize", mmi.out_of_range_regularize, 0, 1e6f,
               "How hard outputs beyond -30 and 30 are pulled back");
  command.Flag("lwf-scale", lwf_scale, "Must be 0: learning without forgetting is not supported");
  command.Flag("lwf-den-scale", lwf_den_scale, "Must be 0 too");
  IgnoreKaldiOptimizationFlags(command);
  command.Ignore({"compiler.cache-capacity", "compiler.use-shortcut", "numerator-graph-threads",
                  "optimization.optimize"});
}

void ChainFlags::Complete(const CommandLine &command) const {
  if (lwf_scale != 0 || lwf_den_scale != 0) {
    Fail("--lwf-scale and --lwf-den-scale are not supported; mix some of the old data in instead");
  }
  device.Select(command);
}

void ForEachExample(const std::string &rspecifier,
                    const std::function<bool(const ChainExample &)> &use) {
  SequentialReader<ChainExample> reader(rspecifier);
  const auto read_ahead = [&] {
    return std::async(NumThreads() > 1 ? std::launch::async : std::launch::deferred,
                      [&] { return reader.Next(); });
  };
  int64 count = 0;
  int64 skipped = 0;
  for (auto next = read_ahead(); const auto entry = next.get(); ++count) {
    next = read_ahead();
    const std::string where = fmt::format("{}: example {}", rspecifier, Quoted(entry->key));
    if (InContext(where, [&] { return use(entry->value); })) continue;
    Warn("skipping {}: its objective is not finite", Quoted(entry->key));
    ++skipped;
  }
  if (count == 0) Fail("{} holds no example", rspecifier);
  if (skipped == count)
    Fail("{}: the objective is finite on none of its {} minibatches", rspecifier, count);
  Log("Done: {} minibatches, of which {} were skipped", count, skipped);
}

std::string PerFrame(const ChainTotals &totals) {
  const double objective = totals.objective / totals.weight;
  const double l2_term = totals.l2_term / totals.weight;
  if (totals.l2_term == 0) return fmt::format("{:g}", objective);
  return fmt::format("{:g} + {:g} = {:g}", objective, l2_term, objective + l2_term);
}

}  // namespace nnetkit
