// From numeric buffers of any type and strides to Codes, in one read.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "table/bins.hpp"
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
  // The label columns with a fraction and the columns with an infinity, and one such value.
  std::vector<std::pair<int, double>> fractional;
};

// In place of an alphabet: the column holds numbers. Without bins, it is not read at all.
inline constexpr int kNoAlphabet = -1;

// One cell of a single row: missing, or else a label's key or a number.
using RowCell = std::variant<std::monostate, Index, double>;

class Encoder {
 public:
  // `bins` has an entry for each column, or none at all.
  Encoder(std::vector<Alphabet> alphabets, std::vector<int> alphabet_of, std::vector<int> sizes,
          std::vector<std::shared_ptr<Bins>> bins = {});

  bool has_bins() const { return !bins_.empty(); }

  // The sources lie side by side and have `rows` rows each. With bins, each row's score within
  // its cells is added to `log_within`.
  Encoding encode(const std::vector<Cells>& sources, Index rows,
                  double* log_within = nullptr) const;

  // The same for one row, without the cost of tiles. Gives nothing if a cell has no code.
  std::optional<Codes> encode_row(const std::vector<RowCell>& cells, double& log_within) const;

 private:
  std::vector<Alphabet> alphabets_;
  std::vector<int> alphabet_of_;
  std::vector<int> sizes_;
  std::vector<std::shared_ptr<Bins>> bins_;
};

}  // namespace treesketch
