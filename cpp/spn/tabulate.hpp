// Most nodes of a learned network lie near the bottom, over a handful of variables. For complete
// rows, all that lies under such a node is one look-up in a table of its joint distribution.
#pragma once

#include "spn/network.hpp"

namespace treesketch::spn {

// A network in which those nodes are categorical leaves on further, joint variables.
struct Tabulated {
  Network network;
  std::vector<int> sizes;  // of the original variables, then of the joint ones
  Ragged<int> joints;      // each joint variable's parts; the last varies fastest in its code
};

Tabulated tabulate(const Network& network, const std::vector<int>& sizes);

}  // namespace treesketch::spn
