#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/data/specification.hpp"
#include "sacpp/detail/data/standardisation.hpp"
#include "sacpp/detail/objective/whitening.hpp"

namespace sacpp::detail {

/// The coordinates that solvers work in: those of the parameter on standardised rows, whose
/// regressors are whitened if they are nearly collinear. Sparse regressors are not centred.
class Coordinates {
 public:
  Coordinates() = default;

  Coordinates(Specification spec, Standardisation standardisation)
      : spec_(std::move(spec)), standardisation_(std::move(standardisation)) {
    if (!spec_.is_regression()) standardisation_.make_isotropic();
    if (spec_.degree() == 0) standardisation_.leave_raw(spec_.variables() - 1);
    // An offset is centred, so that theta = 0 is a fair start in any unit of exposure.
    if (spec_.has_offset_column()) standardisation_.leave_unscaled(spec_.features);
  }

  /// Those that users see.
  static Coordinates raw(const Specification& spec) {
    return {spec, Standardisation(spec.variables())};
  }

  const Specification& spec() const { return spec_; }
  const Standardisation& standardisation() const { return standardisation_; }
  const Whitening& whitening() const { return whitening_; }
  Index size() const { return spec_.size(); }

  void whiten(Whitening whitening) { whitening_ = std::move(whitening); }

  /// A residual or a distance of 1 in raw units is this in working ones.
  double residual_scale() const { return standardisation_.scale()[spec_.variables() - 1]; }

  /// The factor of the working loss, beside any that the unit of y gives it.
  double loss_scale() const { return loss_scale_; }
  void set_loss_scale(double scale) { loss_scale_ = scale; }

  /// A working loss in raw units. The unit of y is divided out in halves, which cannot overflow.
  double raw_loss(double working) const {
    const double half = std::pow(residual_scale(), spec_.degree() / 2.0);
    return working / half / half / loss_scale_;
  }

  /// The entries that are held at 0 since they are a factor's reference level.
  Indices references() const {
    Indices entries;
    for (Index first = 0; spec_.layout && first < size(); first += spec_.width()) {
      for (const Index j : spec_.layout->references) entries.push_back(first + lead() + j);
    }
    return entries;
  }

  /// The same coordinates for rows that have other dense columns, or whose levels have other ids.
  Coordinates for_rows(std::shared_ptr<const Layout> layout) const {
    Coordinates same = *this;
    same.spec_ = spec_.with(std::move(layout));
    return same;
  }

  /// Makes `out` the rows' design: a column of ones for an intercept, and then the block's columns.
  void design(const Block& rows, Design& out) const {
    spec_.layout ? sparse_design(rows, out) : standardisation_.view(rows, spec_.intercept, out);
    whitening_.apply(out);
  }

  /// The diagonal Hessian of penalty * |raw coef|^2 / 2, before any whitening. A raw coefficient is
  /// theta_j s_j / s_y, and the working loss is s_y^degree times the raw one.
  Vector ridge(double penalty) const {
    constexpr double largest = 1e200;  // It holds a coefficient at 0, and sums of it stay finite.
    Vector diagonal = Vector::Zero(size());
    if (penalty == 0 || !spec_.is_regression()) return diagonal;
    const double unit = std::pow(residual_scale(), 2 - spec_.degree()) / loss_scale_;
    for (Index entry = 0; entry < size(); ++entry) {
      const Index j = entry % spec_.width() - Index{spec_.intercept};
      if (j < 0) continue;
      const double scale = standardisation_.scale()[j];
      diagonal[entry] = std::min(scale / unit * scale * penalty, largest);
    }
    for (const Index entry : references()) diagonal[entry] = 0;
    return diagonal;
  }

  /// `rows` is the specification of the rows as they arrive.
  template <class Archive>
  void serialize(Archive& archive, const Specification& rows) {
    std::optional<Layout> layout;
    if (spec_.layout) layout = *spec_.layout;
    archive("standardisation", standardisation_).added("whitening", whitening_);
    archive.added("layout", layout).added("loss_scale", loss_scale_);
    if (!archive.loading()) return;
    archive.expect(layout ? rows.is_regression() : !rows.layout);
    spec_ = layout ? rows.with(std::make_shared<Layout>(*layout)) : rows;
    archive.expect(standardisation_.columns() == spec_.variables() &&
                   whitening_.fits(spec_.is_regression() ? spec_.width() : 0));
  }

 private:
  Index lead() const { return Index{spec_.intercept}; }

  /// A level that the layout lacks counts as none.
  void sparse_design(const Block& rows, Design& out) const {
    const Layout& layout = *spec_.layout;
    out.reset(rows.rows(), lead() + rows.cols());
    if (spec_.intercept) out[0] = {rows.values.data(), 0, 1};
    Indices places(lead());
    for (Index j = 0; j < rows.cols(); ++j) {
      out[lead() + j] = standardisation_.column(spec_.variable_of(j), rows.col(j).data());
      if (j < spec_.dense_features()) places.push_back(lead() + spec_.variable_of(j));
    }
    SparseBuffer& own = out.own_sparse();
    const auto count = static_cast<int>(rows.sparse.entries(rows.rows()));
    own.starts.resize(rows.rows() + 1);
    own.resize_entries(count);
    if (rows.rows() == 0) return out.set_sparse(own.view(), places);
    const int first = rows.sparse.starts[0];
    std::transform(rows.sparse.starts, rows.sparse.starts + rows.rows() + 1, own.starts.data(),
                   [first](int start) { return start - first; });
    const int* const ids = rows.sparse.columns + first;
    const Places to{layout.features.data(), static_cast<int>(layout.features.size()),
                    static_cast<int>(lead()), standardisation_.scale().data()};
    for (int e = 0; e < count; ++e) {
      e += kernel.place_entries(ids + e, rows.sparse.values + first + e, count - e, to,
                                &own.columns[e], &own.values[e]);
      if (e == count) break;
      own.columns[e] = 0;
      own.values[e] = 0;
      const auto after = std::upper_bound(own.starts.begin(), own.starts.end(), e);
      out.incomplete_rows.push_back(static_cast<int>(after - own.starts.begin()) - 1);
    }
    out.set_sparse(own.view(), places);
  }

  Specification spec_;
  Standardisation standardisation_;
  Whitening whitening_;
  double loss_scale_ = 1;
};

}  // namespace sacpp::detail
