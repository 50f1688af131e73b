#pragma once

#include "sacpp/detail/data/kept_rows.hpp"
#include "sacpp/detail/objective/working_sums.hpp"

namespace sacpp::detail {

/// Keeps the rows within a distance of a kink, and sums the others' losses to second order.
class NearSums final : public WorkingSums {
 public:
  static constexpr const char* name = "near";

  KeptRows kept;
  Quadratic far;

  NearSums() = default;
  NearSums(const Coordinates& coordinates, const Vector& theta, double radius)
      : WorkingSums(coordinates), kept(spec()), far(theta), radius_(radius) {}

  const char* kind() const override { return name; }
  std::unique_ptr<RowSums> clone() const override { return std::make_unique<NearSums>(*this); }
  Count rows_a_copy() const override { return radius_ < infinity ? 0 : most_rows; }

  void add(const Block& rows) override {
    std::vector<int> picks;
    if (radius_ == infinity) {
      picks.resize(rows.rows());
      std::iota(picks.begin(), picks.end(), 0);
      return kept.add(rows, picks);
    }
    Derivatives& each = differentiate(rows, {far.at});
    Array weights = rows.row_weights();
    for (int i = 0; i < rows.rows(); ++i) {
      if (std::abs(each.residual[i]) > radius_) continue;
      picks.push_back(i);
      weights[i] = 0;
    }
    kept.add(rows, picks);
    each.add_expansions(weights.data(), far);
  }

  void merge(const RowSums& later) override {
    const auto& other = static_cast<const NearSums&>(later);
    kept.merge(other.kept);
    far.merge(other.far);
  }

  void serialize(Archive& archive, const Specification& rows) override {
    serialize_coordinates(archive, rows);
    archive("radius", radius_)("kept", kept, spec())("far", far);
    archive.expect(far.has_size(spec().size()) && objective().has_kink());
  }

 private:
  double radius_ = 0;
};

}  // namespace sacpp::detail
