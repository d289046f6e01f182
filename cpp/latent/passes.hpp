// The sweeps of a circuit: upwards for likelihoods, and back down for the E-step.
#pragma once

#include "latent/circuit.hpp"
#include "simd/lookahead.hpp"

namespace treesketch {

template <class T>
struct WorkspaceView {
  T* numbers;
  int* exponents;  // the powers of two taken out of the vector at numbers[i * kPitchStep]
};

template <class T>
class Workspace {
 public:
  WorkspaceView<T> fit(const Circuit& circuit) {
    if (circuit.workspace > numbers_.size()) {
      // With room to spare, since circuits differ a little in size.
      numbers_.reserve(circuit.workspace + circuit.workspace / 4);
      exponents_.reserve(numbers_.size() / kPitchStep);
    }
    return {numbers_.data(), exponents_.data()};
  }
  T* numbers() const { return numbers_.data(); }

 private:
  Buffer<T> numbers_;
  Buffer<int> exponents_;
};

// Both fill the workspace with beliefs and messages, and write each distinct row's log-probability.
template <Level>
void send_up(const BlockedTables<float>& tables, const CircuitView& circuit,
             WorkspaceView<float> workspace, double* log_probs);
template <Level>
void send_up_exactly(const BlockedTables<double>& tables, const CircuitView& circuit,
                     WorkspaceView<double> workspace, double* log_probs);

// After send_up: replaces each message by the log-likelihood's derivative with respect to it.
// `scratch` holds the circuit's largest node and then a square of the largest pitch.
template <Level>
void send_down(const BlockedTables<float>& tables, const CircuitView& circuit, float* workspace,
               float* scratch);

// After send_down: adds the derivatives with respect to one node's table. Times the table, they
// are its expected counts.
template <Level>
void add_gradient(const LatentNode& node, const NodePlan& plan, const CircuitView& circuit,
                  const float* workspace, float* gradient, Lookahead& ahead);

}  // namespace treesketch
