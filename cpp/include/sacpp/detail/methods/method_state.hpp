#pragma once

#include <memory>

#include "sacpp/core/result.hpp"
#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/inference/errors.hpp"
#include "sacpp/detail/state/archive.hpp"

namespace sacpp::detail {

/// What one method keeps of a stream. It is made empty from the estimator's options and the shape
/// of its rows, and stores only what the rows add.
class MethodState {
 public:
  virtual ~MethodState() = default;

  virtual std::unique_ptr<MethodState> clone() const = 0;

  /// Bad rows leave it as it was. An interruption keeps the rows that `tally` counts.
  virtual void absorb(const Table& table, const Screen& screen, const Options& options,
                      Tally& tally) = 0;

  /// `other` was made in the same way.
  virtual void merge(const MethodState& other, const Options& options) = 0;

  /// `whole`, if given, holds every row of the stream, and the result is then the exact one.
  virtual Findings result(const Options& options, const AllRows* whole) const = 0;
  /// Takes the coding of its factors, and the new id of each old one if those have changed.
  virtual void recode(const std::shared_ptr<const Coding>& /*coding*/,
                      const std::vector<int>& /*ids*/) {}

  /// How many matrices with the parameter's size on each side it needs at once.
  virtual Index matrices() const = 0;

  virtual void serialize(Archive& archive, const Specification& spec, const Options& options) = 0;
};

}  // namespace sacpp::detail
