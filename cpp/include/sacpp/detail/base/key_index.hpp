#pragma once

#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// Numbers finite keys as they first arrive.
class KeyIndex {
 public:
  Index size() const { return Index(keys_.size()); }
  const std::vector<double>& keys() const { return keys_; }

  int operator()(double key) {
    if (!keys_.empty() && keys_[last_] == key) return last_;
    if (2 * keys_.size() >= slots_.size()) grow();
    int& slot = slot_of(key);
    if (slot < 0) {
      slot = static_cast<int>(keys_.size());
      keys_.push_back(key);
    }
    return last_ = slot;
  }

  /// The same for 0 and -0.
  static std::uint64_t hash(double key) { return scramble(bits_of(key + 0.0) + 1); }

 private:
  int& slot_of(double key) {
    for (std::uint64_t at = hash(key);; ++at) {
      int& slot = slots_[at & (slots_.size() - 1)];
      if (slot < 0 || keys_[slot] == key) return slot;
    }
  }

  void grow() {
    slots_.assign(slots_.empty() ? 64 : 2 * slots_.size(), -1);
    for (int k = 0; k < size(); ++k) slot_of(keys_[k]) = k;
  }

  std::vector<double> keys_;
  std::vector<int> slots_;  ///< Open addressing, at most half full.
  int last_ = 0;
};

}  // namespace sacpp::detail
