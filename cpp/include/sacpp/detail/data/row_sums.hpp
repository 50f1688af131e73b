#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sacpp/detail/data/specification.hpp"
#include "sacpp/detail/state/archive.hpp"

namespace sacpp::detail {

/// Something that an exact fit wants summed over every row, and the sum so far. It can be stored
/// and merged, so the rows may lie in memory, in files, or on other machines.
class RowSums {
 public:
  virtual ~RowSums() = default;

  /// Its name in stored state.
  virtual const char* kind() const = 0;
  virtual std::unique_ptr<RowSums> clone() const = 0;

  /// Takes rows whose dense columns are those of `layout`.
  virtual void add(const Block& rows) = 0;

  /// Takes the same sums of later rows.
  virtual void merge(const RowSums& later) = 0;

  /// Null if it takes rows as they arrive.
  virtual const Layout* layout() const { return nullptr; }

  /// The fewest rows that repay a copy of it for another thread.
  virtual Count rows_a_copy() const { return 0; }

  /// `spec` is that of the rows as they arrive.
  virtual void serialize(Archive& archive, const Specification& spec) = 0;
};

/// Reads every row once, and adds it to each of the sums, which have none yet.
using MakePass = std::function<void(const std::vector<RowSums*>&)>;

/// Sums of a parameter's size squared take so many sparse rows' time to clear and to merge.
inline Count rows_for_a_matrix(const Specification& spec) {
  constexpr Index numbers_a_row = 4;
  return spec.layout ? Count{spec.size()} * spec.size() / numbers_a_row : 0;
}

/// All the rows of a stream, for an exact fit.
struct AllRows {
  Count count;  ///< Those of zero weight too.
  MakePass pass;
  bool in_memory;  ///< Whether a pass costs only its sums.
};

}  // namespace sacpp::detail
