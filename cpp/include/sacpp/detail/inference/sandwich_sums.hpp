#pragma once

#include <array>
#include <functional>
#include <memory>
#include <utility>

#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/inference/clusters.hpp"
#include "sacpp/detail/objective/working_sums.hpp"

namespace sacpp::detail {

/// The summed gradient of a batch of consecutive rows.
struct BatchScore {
  Vector sum;

  void merge(const BatchScore& other) { sum += other.sum; }
  void serialize(Archive& archive) { archive("sum", sum); }
};

/// One pass at an M-estimate: the sums behind its covariance J^-1 M J^-1, and its Newton step.
/// Matrices are lower triangles until `finish`, and stay empty unless they are wanted.
class SandwichSums final : public WorkingSums {
 public:
  static constexpr const char* name = "sandwich";

  /// What is summed, beside the gradient and the curvature. With any of these come the weights.
  enum Wanted : std::uint8_t {
    of_hessian = 1U,
    of_meat = 2U,
    of_excess = 4U,
    of_expected = 8U,
    of_model_meat = 16U,
    of_pearson = 32U,
    of_batches = 64U,
    of_clusters = 128U,
  };

  ExpansionPoint point;
  WeightSums weights;
  Vector gradient;
  double curvature = 0;  ///< The sum of w_i C_i.
  Matrix hessian;        ///< J, the sum of w_i times each row's Hessian.
  Matrix meat;           ///< M, the sum of w_i^2 times each row's gradient times its transpose.
  double excess = 0;     ///< The sum of w_i times each row's loss, less the least that it can be.

  // If the model is right, the loss's slope has a variance in proportion to its expected curvature
  // e. At a kink, e stands for that variance, level (1 - level).
  Matrix expected;     ///< The sum of w_i e_i z_i z_i',
  Matrix model_meat;   ///< that of w_i^2 e_i z_i z_i',
  double pearson = 0;  ///< and that of w_i slope_i^2 / e_i.

  double information = 0;  ///< With J, the sum of w_i times `Derivatives::information`,
  double least_information = infinity;  ///< and at most the least of a row, in any direction.
  Batches<BatchScore> batches;
  ClusterScores clusters;

  SandwichSums() = default;
  SandwichSums(const Coordinates& coordinates, ExpansionPoint at, unsigned wanted)
      : WorkingSums(coordinates),
        point(std::move(at)),
        gradient(Vector::Zero(size())),
        wanted_(wanted) {}

  /// Over the rows of a pass.
  static SandwichSums over(const MakePass& pass, const Coordinates& coordinates,
                           const ExpansionPoint& point, unsigned wanted) {
    SandwichSums sums(coordinates, point, wanted);
    pass({&sums});
    sums.finish();
    return sums;
  }

  static SandwichSums at(const WorkingRows& rows, const ExpansionPoint& point, unsigned wanted) {
    return over(std::cref(rows.source), rows.coordinates, point, wanted);
  }

  bool has(Wanted sum) const { return (wanted_ & sum) != 0; }

  void finish() {
    make_room();
    for (Matrix* sum : {&hessian, &meat, &expected, &model_meat}) mirror(*sum);
  }

  const char* kind() const override { return name; }
  std::unique_ptr<RowSums> clone() const override { return std::make_unique<SandwichSums>(*this); }
  Count rows_a_copy() const override {
    if (has(of_batches) || has(of_clusters)) return most_rows;
    return wanted_ == 0 ? 0 : rows_for_a_matrix(spec());
  }

  void add(const Block& rows) override {
    make_room();
    if (has(of_batches)) add_by_batch(rows);
    Derivatives& each = differentiate(rows, point);
    each.add_gradients(rows.weights, gradient);
    curvature += each.total_curvature(rows);
    if (wanted_ == 0) return;
    Array room;
    const double* const squared = variance_weights(rows, spec().weight_type, room);
    weights.merge(WeightSums::of(rows, spec().weight_type));
    if (has(of_hessian)) each.add_hessians(rows.weights, hessian);
    if (has(of_meat)) each.add_outer_products(squared, meat);
    if (has(of_clusters)) clusters.add(rows, each);
    if (has(of_excess)) add_excess(rows, each);
    if (has(of_expected) || has(of_model_meat) || has(of_pearson))
      add_expected(rows, each, squared);
    if (has(of_hessian) && objective().kind() == Objective::Kind::smooth)
      add_information(rows, each);
  }

  void merge(const RowSums& later) override {
    const auto& other = static_cast<const SandwichSums&>(later);
    make_room();
    for (const auto& [sum, which] : matrices) {
      if ((other.*sum).size() > 0) add_lower(other.*sum, this->*sum);
    }
    weights.merge(other.weights);
    gradient += other.gradient;
    curvature += other.curvature;
    excess += other.excess;
    pearson += other.pearson;
    information += other.information;
    least_information = std::min(least_information, other.least_information);
    batches.merge(other.batches);
    clusters.merge(other.clusters);
  }

  void serialize(Archive& archive, const Specification& rows) override {
    serialize_coordinates(archive, rows);
    archive("point", point)("wanted", wanted_)("weights", weights)("gradient", gradient);
    archive("hessian", hessian)("meat", meat)("expected", expected)("model_meat", model_meat);
    archive("curvature", curvature)("excess", excess)("pearson", pearson);
    archive("information", information)("least_information", least_information);
    archive("batches", batches)("clusters", clusters, size());
    archive.expect(point.theta.size() == size() && gradient.size() == size());
    for (const auto& batch : batches.all()) archive.expect(batch.summary.sum.size() == size());
    for (const auto& [sum, which] : matrices) {
      const Matrix& own = this->*sum;
      archive.expect(own.size() == 0 ||
                     (has(which) && own.rows() == size() && own.cols() == size()));
    }
  }

 private:
  static constexpr std::array<std::pair<Matrix SandwichSums::*, Wanted>, 4> matrices{
      {{&SandwichSums::hessian, of_hessian},
       {&SandwichSums::meat, of_meat},
       {&SandwichSums::expected, of_expected},
       {&SandwichSums::model_meat, of_model_meat}}};

  Index size() const { return spec().size(); }

  /// Only once there are rows, so that a blank copy is small.
  void make_room() {
    for (const auto& [sum, which] : matrices) {
      if (has(which) && (this->*sum).size() == 0) (this->*sum).setZero(size(), size());
    }
  }

  void add_by_batch(const Block& rows) {
    batches.extend(
        rows.rows(), [&] { return BatchScore{Vector::Zero(size())}; },
        [&](BatchScore& batch, Index first, Index count) {
          const Block part = rows.part(first, count);
          differentiate(part, point).add_gradients(part.weights, batch.sum);
        });
  }

  void add_excess(const Block& rows, const Derivatives& each) {
    Array values(rows.rows());
    spec().loss->values(each.eta, each.y, values);
    values -= spec().loss->least_values(each.y);
    excess += coordinates().loss_scale() * rows.weighted_sum(values.data());
  }

  void add_expected(const Block& rows, Derivatives& each, const double* squared) {
    const LossProperties& loss = spec().loss->properties();
    if (objective().has_kink()) each.curvature.setConstant(loss.level * (1 - loss.level));
    if (loss.log_degree) {
      each.curvature =
          coordinates().loss_scale() * losses::exponential(*loss.log_degree * each.eta);
    }
    if (has(of_expected)) each.add_hessians(rows.weights, expected);
    if (has(of_model_meat)) each.add_hessians(squared, model_meat);
    if (!has(of_pearson)) return;
    const Array terms = each.gradient.square() / each.curvature;
    pearson += rows.weighted_sum(terms.data());
  }

  void add_information(const Block& rows, Derivatives& each) {
    if (spec().loss->properties().log_degree) each.inform_by_positive_rows();
    Array told;
    each.information(1, told);
    information += rows.weighted_sum(told.data());
    least_information = std::min(least_information, each.predictors == 1 ? told.minCoeff() : 0);
  }

  unsigned wanted_ = 0;
};

/// The weights of a coreset's sample, scaled to stand for a stream of exactly this `weight`.
inline WeightSums weight_sums(const WorkingRows& sample, double weight) {
  const WeightType type = sample.spec().weight_type;
  WeightSums sums;
  sample.source.for_each(
      [&](const Block& block, Index /*number*/) { sums.merge(WeightSums::of(block, type)); });
  const double ratio = sums.total / weight;
  sums = {sums.rows / ratio, weight, sums.squares * ratio, sums.cubes * ratio * ratio,
          sums.fourths * ratio * ratio * ratio};
  return sums.read_as(type, weight);
}

/// M if the model is right. `unweighted` is the same sum with w_i for w_i^2, which settles it where
/// the weights are equal.
inline Matrix model_meat(const WorkingRows& rows, const ExpansionPoint& point,
                         const WeightSums& weights, const Matrix& unweighted) {
  if (weights.are_equal()) return weights.typical() * unweighted;
  return SandwichSums::at(rows, point, SandwichSums::of_model_meat).model_meat;
}

/// What the corrections for few rows start from.
struct SandwichParts {
  const WorkingRows& sample;  ///< A coreset's, in the coordinates of the sums.
  const ExpansionPoint& point;
  WeightSums weights;
  const Matrix& meat;
  Matrix model_meat;
};

}  // namespace sacpp::detail
