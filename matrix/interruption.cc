#include "matrix/interruption.h"

#include <utility>

namespace nnetkit {

Interruption::Interruption(int (*wanted)())
    : wanted_(wanted), outer_(std::exchange(Current(), wanted == nullptr ? nullptr : this)) {}

Interruption *&Interruption::Current() {
  thread_local Interruption *current = nullptr;
  return current;
}

void Interruption::Poll(bool at_once) {
  Interruption *own = Current();
  if (own == nullptr || own->owner_ != std::this_thread::get_id() || own->stopped_) return;
  if (!at_once && std::chrono::steady_clock::now() < own->due_) return;
  own->stopped_ = own->wanted_() != 0;
  own->due_ = std::chrono::steady_clock::now() + kInterval;
}

void Interruption::Check(bool at_once) {
  Poll(at_once);
  if (const Interruption *own = Current(); own != nullptr && own->stopped_) throw Interrupted();
}

}  // namespace nnetkit
