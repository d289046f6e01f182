// From numeric buffers of any type and strides to Codes, in one read.
#pragma once

#include <vector>

#include "table/cells.hpp"
#include "table/codes.hpp"

namespace treesketch {

// In place of a code: the value stands for a missing cell.
inline constexpr int kMissingCode = -1;

// Which code each whole number stands for.
class Alphabet {
 public:
  Alphabet(std::vector<Index> keys, std::vector<int> codes);

  static constexpr int kUnknown = -2;
  int code(Index key) const;
  int largest_code() const { return largest_code_; }
  const ByteAlphabet& bytes(bool is_signed) const { return bytes_[is_signed]; }

 private:
  std::vector<std::pair<Index, int>> sorted_;
  std::vector<int> dense_;  // by key less the smallest, where the keys lie close together
  int largest_code_ = kMissingCode;
  ByteAlphabet bytes_[2]{};
};

struct Encoding {
  Codes codes;
  // The values outside each column's alphabet, whose cells are left missing: sorted, and cut off
  // beyond kMaxCategories.
  std::vector<std::pair<int, std::vector<Index>>> unknown;
  // The columns with a fractional or infinite value, and one such value.
  std::vector<std::pair<int, double>> fractional;
};

class Encoder {
 public:
  Encoder(std::vector<Alphabet> alphabets, std::vector<int> alphabet_of, std::vector<int> sizes);

  // The sources lie side by side and have `rows` rows each.
  Encoding encode(const std::vector<Cells>& sources, Index rows) const;

 private:
  std::vector<Alphabet> alphabets_;
  std::vector<int> alphabet_of_;
  std::vector<int> sizes_;
};

}  // namespace treesketch
