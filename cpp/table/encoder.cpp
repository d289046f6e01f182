#include "table/encoder.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kDenseSpan = 1 << 14;
constexpr int kTaskStrips = 64;

ByteAlphabet spell(const std::vector<std::pair<Index, int>>& entries, Index lowest) {
  ByteAlphabet bytes{};
  bytes.consecutive = true;
  for (const auto& [key, code] : entries) {
    if (key < lowest || key > lowest + 255 || code >= 255) continue;
    const auto byte = static_cast<std::uint8_t>(key);
    if (code == kMissingCode) {
      bytes.has_blank = true;
      bytes.blank = byte;
      continue;
    }
    bytes.keys[bytes.count] = byte;
    bytes.codes[bytes.count] = static_cast<std::uint8_t>(code);
    bytes.consecutive &= code == bytes.count && byte == std::uint8_t(bytes.keys[0] + code);
    ++bytes.count;
  }
  bytes.consecutive &= bytes.count > 0;
  return bytes;
}

// What the tasks of one encoding find wrong.
struct Strays {
  std::mutex mutex;
  std::map<int, std::set<Index>> unknown;
  std::map<int, double> fractional;
};

// Neighbouring columns of one source. Where it can, a strip is whole by overlapping the last one.
struct Strip {
  Cells cells;
  int first_column;
  int overlap;
};

std::vector<Strip> cut_into_strips(const std::vector<Cells>& sources) {
  std::vector<Strip> strips;
  int first_column = 0;
  for (const Cells& source : sources) {
    const int width = std::min(kStripColumns, source.columns);
    for (int next = 0; next < source.columns; next += width) {
      const int start = std::min(next, source.columns - width);
      Cells cells = source;
      cells.data += start * source.column_stride;
      cells.columns = width;
      strips.push_back({cells, first_column + start, next - start});
    }
    first_column += source.columns;
  }
  return strips;
}

// The general path, a cell at a time, for one tile of a column.
template <class T>
void encode_cells(const char* data, Index stride, const Alphabet& alphabet, Codes& codes,
                  int column, Index first_row, Strays& strays) {
  const Index rows = lesser(kTileRows, codes.rows() - first_row);
  const auto missing = static_cast<Code>(codes.sizes()[column]);
  Code tile[kTileRows];
  std::fill_n(tile, round_up(rows, 64), missing);
  std::vector<Index> unknown;
  std::optional<double> fractional;
  for (Index row = 0; row < rows; ++row) {
    T value;
    std::memcpy(&value, data + row * stride, sizeof value);
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(value)) continue;
      if (!(std::abs(value) < 0x1p63) || static_cast<T>(static_cast<Index>(value)) != value) {
        fractional = fractional.value_or(value);
        continue;
      }
    }
    const auto key = static_cast<Index>(+value);
    const int code = alphabet.code(key);
    if (code >= 0) {
      tile[row] = static_cast<Code>(code);
    } else if (code == Alphabet::kUnknown) {
      const auto recent = unknown.end() - lesser(4, std::ssize(unknown));
      if (std::find(recent, unknown.end(), key) == unknown.end()) unknown.push_back(key);
    }
  }
  codes.pack(column, first_row, rows, tile);
  if (unknown.empty() && !fractional) return;
  const std::scoped_lock lock(strays.mutex);
  if (fractional) strays.fractional.emplace(column, *fractional);
  if (!unknown.empty() && strays.unknown[column].size() <= kMaxCategories) {
    strays.unknown[column].insert(unknown.begin(), unknown.end());
  }
}

// One tile of a number column.
void encode_numbers(const Cells& cells, const Bins& bins, Codes& codes, int column, Index first_row,
                    double* log_within, Strays& strays) {
  const Index rows = lesser(kTileRows, codes.rows() - first_row);
  const auto missing = static_cast<Code>(codes.sizes()[column]);
  int pieces[kTileRows];
  const auto infinite = bins.locate(cells, rows, pieces, log_within + first_row);
  Code tile[kTileRows];
  for (Index row = 0; row < rows; ++row) {
    tile[row] = pieces[row] == Bins::kMissing ? missing : bins.cell(pieces[row]);
  }
  std::fill(tile + rows, tile + round_up(rows, 64), missing);
  codes.pack(column, first_row, rows, tile);
  if (!infinite) return;
  const std::scoped_lock lock(strays.mutex);
  strays.fractional.emplace(column, *infinite);
}

// Sets a cell of the first row, which must have had the code 0.
void set_first_row(const CodesView& codes, int column, int code) {
  if (code == kMissingCode) {
    codes.missing(column)[0] = 1;
    codes.note_missing(column);
    return;
  }
  for (int bit = 0; bit < codes.bits(column); ++bit) codes.plane(column, bit)[0] = code >> bit & 1;
}

}  // namespace

Alphabet::Alphabet(std::vector<Index> keys, std::vector<int> codes) {
  if (keys.size() != codes.size()) throw std::invalid_argument("each key needs one code");
  for (std::size_t i = 0; i < keys.size(); ++i) {
    sorted_.emplace_back(keys[i], std::max(codes[i], kMissingCode));
    largest_code_ = std::max(largest_code_, codes[i]);
  }
  std::ranges::sort(sorted_);
  if (std::ranges::adjacent_find(sorted_, {}, &std::pair<Index, int>::first) != sorted_.end()) {
    throw std::invalid_argument("a key is repeated");
  }
  bytes_[0] = spell(sorted_, 0);
  bytes_[1] = spell(sorted_, -128);
  if (sorted_.empty()) return;
  const Word span = Word(sorted_.back().first) - Word(sorted_.front().first);
  if (span >= kDenseSpan) return;
  dense_.assign(span + 1, kUnknown);
  for (const auto& [key, code] : sorted_) dense_[key - sorted_.front().first] = code;
}

inline int Alphabet::code(Index key) const {
  if (!dense_.empty()) {
    const Word offset = Word(key) - Word(sorted_.front().first);
    return offset < dense_.size() ? dense_[offset] : kUnknown;
  }
  const auto found = std::ranges::lower_bound(sorted_, key, {}, &std::pair<Index, int>::first);
  return found != sorted_.end() && found->first == key ? found->second : kUnknown;
}

Encoder::Encoder(std::vector<Alphabet> alphabets, std::vector<int> alphabet_of,
                 std::vector<int> sizes, std::vector<std::shared_ptr<Bins>> bins)
    : alphabets_(std::move(alphabets)),
      alphabet_of_(std::move(alphabet_of)),
      sizes_(std::move(sizes)),
      bins_(std::move(bins)) {
  for (std::size_t column = 0; column < sizes_.size(); ++column) {
    int largest = 0;
    if (alphabet_of_.at(column) != kNoAlphabet) {
      largest = alphabets_.at(alphabet_of_[column]).largest_code();
    } else if (has_bins() && bins_.at(column)) {
      largest = bins_[column]->largest_cell();
    }
    if (largest >= sizes_[column]) throw std::invalid_argument("a code exceeds its column's size");
  }
}

std::optional<Codes> Encoder::encode_row(const std::vector<RowCell>& cells,
                                         double& log_within) const {
  if (cells.size() != sizes_.size()) throw std::invalid_argument("the number of columns is wrong");
  Codes codes(sizes_, 1);
  for (int column = 0; column < codes.columns(); ++column) {
    const Index* whole = std::get_if<Index>(&cells[column]);
    const double* real = std::get_if<double>(&cells[column]);
    int code = kMissingCode;
    if (whole && alphabet_of_[column] != kNoAlphabet) {
      code = alphabets_[alphabet_of_[column]].code(*whole);
      if (code == Alphabet::kUnknown) return {};
    } else if (whole || real) {
      if (!has_bins() || alphabet_of_[column] != kNoAlphabet || !bins_[column]) return {};
      const Cells cell = whole ? Cells{reinterpret_cast<const char*>(whole), CellType::i64, 0, 0, 1}
                               : Cells{reinterpret_cast<const char*>(real), CellType::f64, 0, 0, 1};
      int pieces[kTileRows];
      if (bins_[column]->locate(cell, 1, pieces, &log_within)) return {};
      if (pieces[0] != Bins::kMissing) code = bins_[column]->cell(pieces[0]);
    }
    set_first_row(codes.view(), column, code);
  }
  return codes;
}

Encoding Encoder::encode(const std::vector<Cells>& sources, Index rows, double* log_within) const {
  std::size_t columns = 0;
  for (const Cells& source : sources) columns += source.columns;
  if (columns != sizes_.size()) throw std::invalid_argument("the number of columns is wrong");

  Codes codes(sizes_, rows);
  Strays strays;
  const auto load = TREESKETCH_KERNEL(load_tile);
  const auto pack = TREESKETCH_KERNEL(pack_tile);
  const auto encode_tile = [&](const Strip& strip, Index first_row, Ahead ahead,
                               std::uint8_t* tile) {
    Cells cells = strip.cells;
    cells.data += first_row * cells.row_stride;
    // Requests stall once too many are in flight, so they are spread over loading and packing,
    // in about the proportion of the time that each takes.
    const Ahead early = ahead.take(ahead.bytes / (cells.type <= CellType::i8 ? 5 : 2));
    const Index each = ahead.bytes / (cells.columns - strip.overlap);
    const auto alphabets = std::span(alphabet_of_).subspan(strip.first_column, cells.columns);
    const bool has_labels = std::ranges::count(alphabets, kNoAlphabet) < cells.columns;
    if (!has_labels && !has_bins()) return;
    if (!has_labels) early.fetch();
    const bool in_bytes =
        has_labels && load(cells, lesser(kTileRows, rows - first_row), early, tile);
    for (int i = strip.overlap; i < cells.columns; ++i) {
      ahead.take(each).fetch();
      const int column = strip.first_column + i;
      if (alphabets[i] == kNoAlphabet) {
        if (!has_bins() || !bins_[column]) continue;
        Cells numbers = cells;
        numbers.data += i * cells.column_stride;
        encode_numbers(numbers, *bins_[column], codes, column, first_row, log_within, strays);
        continue;
      }
      const Alphabet& alphabet = alphabets_[alphabets[i]];
      if (in_bytes && pack(tile + i * kTileRows, alphabet.bytes(cells.type != CellType::u8),
                           cells.type >= CellType::f32, codes.view(), column, first_row)) {
        continue;
      }
      with_cell_type(cells.type, [&](auto zero) {
        encode_cells<decltype(zero)>(cells.data + i * cells.column_stride, cells.row_stride,
                                     alphabet, codes, column, first_row, strays);
      });
    }
  };

  // A task follows the memory: across many strips of row-major cells, or down one strip. With
  // bins it spans all strips, so that one task adds up a row's scores, in one order.
  const auto strips = cut_into_strips(sources);
  const bool row_major =
      sources.size() == 1 && std::abs(sources[0].column_stride) < std::abs(sources[0].row_stride);
  const Index task_strips = has_bins() ? std::ssize(strips) : row_major ? kTaskStrips : 1;
  const Index task_rows = (row_major || has_bins() ? 4 : 64) * kTileRows;
  const double work = (has_bins() ? 8 : 0.2) * rows * columns;
  const Index across = ceil_div(std::ssize(strips), task_strips);
  const bool dense = row_major && across == 1 &&
                     sources[0].row_stride < 2 * std::ssize(sizes_) * sources[0].column_stride;
  const Index share = dense ? kTileRows * sources[0].row_stride / std::ssize(strips) : 0;
  parallel_for(across * ceil_div(rows, task_rows), work, [&](Index task, int) {
    alignas(64) std::uint8_t tile[kStripColumns * kTileRows] = {};
    const Index first_strip = task % across * task_strips;
    const Index last_strip = lesser(first_strip + task_strips, std::ssize(strips));
    const Index first_row = task / across * task_rows;
    for (Index row = first_row; row < lesser(first_row + task_rows, rows); row += kTileRows) {
      for (Index strip = first_strip; strip < last_strip; ++strip) {
        // Each strip fetches its share of the next tile.
        const bool fetches = share > 0 && row + 2 * kTileRows <= rows;
        const char* next =
            sources[0].data +
            (fetches ? (row + kTileRows) * sources[0].row_stride + strip * share : 0);
        encode_tile(strips[strip], row, {next, fetches ? share : 0}, tile);
      }
    }
  });

  Encoding encoding{std::move(codes), {}, {strays.fractional.begin(), strays.fractional.end()}};
  for (const auto& [column, keys] : strays.unknown) {
    encoding.unknown.emplace_back(column, std::vector<Index>(keys.begin(), keys.end()));
  }
  return encoding;
}

}  // namespace treesketch
