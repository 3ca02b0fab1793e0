#pragma once

// A pipeline that computes jobs in parallel and writes their results in order.

#include <functional>

namespace nnetkit {

/// The last stage of a job, which writes its result.
using Delivery = std::function<void()>;
using Job = std::function<Delivery()>;

/// Reads jobs until `read` returns an empty one, runs them on `workers` threads, and delivers them
/// in order. One thread reads, and one delivers, at a time, while the others compute. A failure
/// is thrown once all that came before it has been delivered.
void RunInOrder(int workers, const std::function<Job()> &read);

}  // namespace nnetkit
