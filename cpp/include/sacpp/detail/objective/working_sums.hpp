#pragma once

#include "sacpp/detail/objective/objectives.hpp"
#include "sacpp/detail/objective/problem.hpp"

namespace sacpp::detail {

/// The base of sums of rows' losses, which are in working coordinates.
class WorkingSums : public RowSums {
 public:
  const Layout* layout() const final { return coordinates_.spec().layout.get(); }

 protected:
  WorkingSums() = default;
  explicit WorkingSums(const Coordinates& coordinates)
      : coordinates_(coordinates), objective_(objective_of(coordinates.spec())) {}

  const Coordinates& coordinates() const { return coordinates_; }
  const Objective& objective() const { return *objective_; }
  const Specification& spec() const { return coordinates_.spec(); }

  /// The result lasts until the next call.
  Derivatives& differentiate(const Block& rows, const ExpansionPoint& point) {
    objective_->differentiate(coordinates_, rows, point, derivatives_);
    return derivatives_;
  }

  void serialize_coordinates(Archive& archive, const Specification& rows) {
    archive("coordinates", coordinates_, rows);
    objective_ = objective_of(spec());
  }

 private:
  Coordinates coordinates_;
  std::shared_ptr<const Objective> objective_;
  Scratch<Derivatives> derivatives_;
};

}  // namespace sacpp::detail
