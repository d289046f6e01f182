// The fast path for scoring many rows under many hidden states. It runs EM's circuits, in float64,
// so rows that agree on a subtree share that subtree's message.
#pragma once

#include "latent/circuit.hpp"

namespace treesketch {

class CircuitScorer {
 public:
  static bool suits(const LatentShape& shape, const Codes& codes);
  CircuitScorer(const LatentShape& shape, const double* tables);

  void log_prob(const Codes& codes, double* out) const;

 private:
  const LatentShape& shape_;
  std::vector<Index> starts_;
  Buffer<double> blocks_;
};

}  // namespace treesketch
