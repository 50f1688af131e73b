#include "loss_samples.hpp"

namespace coreset_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;
using own_losses::PlainSums;
using own_losses::Sample;

/// A coreset of two regressors, whose reservoir holds three blocks.
struct Fed {
  std::shared_ptr<const Loss> loss;
  Options options;
  Coreset coreset;
  Index most_rows = 0;  ///< That the reservoir has held.

  explicit Fed(std::shared_ptr<const Loss> own)
      : loss(std::move(own)), options(small()), coreset(objective_of({2, loss, true}), options) {}

  static Options small() {
    Options options;
    options.reservoir_size = 1024;
    return options;
  }

  void add(const Sample& sample, Index first_block, Index blocks) {
    const Index size = coreset.block_rows();
    Matrix table(size, 3);
    for (Index k = first_block; k < first_block + blocks; ++k) {
      table << sample.x.middleRows(k * size, size), sample.y.segment(k * size, size);
      const Block block(table.data(), size, 3, size, nullptr);
      Coreset::Digest digest;
      coreset.digest(block, 0, digest);
      const bool full = coreset.absorb(block, digest);
      most_rows = std::max(most_rows, coreset.reservoir().rows());
      if (full) coreset.make_room(options);
    }
  }

  /// The reservoir's rows and their weights.
  Sample kept() const {
    const Index rows = coreset.reservoir().rows();
    Sample sample{Matrix(rows, 2), Vector(rows), {}, Vector(rows)};
    Index i = 0;
    for (const Block& page : coreset.reservoir().pages()) {
      sample.x.middleRows(i, page.rows()) = page.values.leftCols(2);
      sample.y.segment(i, page.rows()) = page.values.col(2);
      sample.weights.segment(i, page.rows()) = page.row_weights();
      i += page.rows();
    }
    return sample;
  }

  Vector expansion_point() const {
    return coreset.points_in(Coordinates::raw(coreset.spec())).back().theta;
  }

  /// Of the sample and the control variate together, in raw units.
  PlainSums sums(const Vector& theta) const {
    PlainSums total(*loss, kept(), theta);
    const Quadratic control = to_raw(coreset.coordinates()).quadratic(coreset.control().total());
    total.gradient += control.gradient_at(theta);
    total.hessian += control.hessian;
    return total;
  }
};

const Index block = block_rows(3);

Sample head(const Sample& sample, Index blocks) {
  return {sample.x.topRows(blocks * block), sample.y.head(blocks * block)};
}

/// Once the reservoir is thinned, and again when later rows have been thinned as they came.
template <class Own>
void keeps_derivatives() {
  const Sample sample = own_losses::simulate(Own(), 4 * block);
  Fed fed(std::make_shared<Own>());
  for (const Index blocks : {3, 4}) {
    fed.add(sample, fed.coreset.rows() / block, blocks - fed.coreset.rows() / block);
    CHECK(fed.coreset.is_sampled() && fed.kept().y.size() < 0.6 * double(blocks * block));
    const Vector point = fed.expansion_point();
    const PlainSums whole(Own(), head(sample, blocks), point);
    CHECK_BELOW((fed.sums(point).gradient - whole.gradient).norm(), 1e-8);
    CHECK(fed.sums(point).hessian.isApprox(whole.hessian, 1e-12));
    CHECK_BELOW(1, (PlainSums(Own(), fed.kept(), point).gradient - whole.gradient).norm());
  }
}

const check::Case one_predictor("a coreset keeps the gradient and Hessian at its point",
                                keeps_derivatives<own_losses::Poisson>);
const check::Case two_predictors("and does so for two predictors",
                                 keeps_derivatives<own_losses::ThreeClasses>);

/// The seed comes from the order of the first rows, so shuffling those draws a new sample.
const check::Case unbiased("far from its point it is unbiased, and knows its variance", [] {
  constexpr int seeds = 30;
  Sample sample = own_losses::simulate(own_losses::Poisson(), 3 * block);
  const Vector far = Eigen::Vector3d(0.8, 0.1, 0.2);
  const Vector truth = PlainSums(own_losses::Poisson(), sample, far).gradient;
  Array sum = Array::Zero(3);
  Array squares = sum;
  Array claimed = sum;
  for (int seed = 0; seed < seeds; ++seed) {
    for (Index i = 0; i < 64; ++i) {
      const auto other = static_cast<Index>(Random(seed, i)() % sample.y.size());
      sample.x.row(i).swap(sample.x.row(other));
      std::swap(sample.y[i], sample.y[other]);
    }
    Fed fed(std::make_shared<own_losses::Poisson>());
    fed.add(sample, 0, 3);
    const Array miss = fed.sums(far).gradient - truth;
    sum += miss;
    squares += miss.square();
    if (seed > 0) continue;
    const Source rows = fed.coreset.sample(1);
    Problem problem(fed.coreset.objective(), rows, 0);
    fed.coreset.solve(problem, Precision::rough);
    const ExpansionPoint there{from_raw(problem.coordinates).parameter(far)};
    Quadratic meat(there.theta);
    meat.hessian = streaming_meat(fed.coreset, problem, there, Expanded::hessian);
    claimed = to_raw(problem.coordinates).quadratic(meat).hessian.diagonal();
  }
  CHECK_BELOW((sum / squares.sqrt()).abs().maxCoeff(), 3);
  // The claim is that of independent draws, and systematic ones do somewhat better.
  const Array ratio = squares / seeds / claimed;
  CHECK(ratio.maxCoeff() < 1.8 && ratio.minCoeff() > 0.25);
});

const check::Case bounded("it stays bounded, and its weights stand for the stream", [] {
  const Sample sample = own_losses::simulate(own_losses::Poisson(), 30 * block);
  Fed fed(std::make_shared<own_losses::Poisson>());
  fed.add(sample, 0, 6);
  const Index footprint = fed.coreset.footprint();
  fed.add(sample, 6, 24);
  CHECK(fed.most_rows <= 3 * block && fed.coreset.footprint() == footprint);
  CHECK(fed.coreset.reservoir().rows() > block);
  CHECK(check::near(fed.kept().weights.sum() / double(30 * block), 1, 0.05));
});

const check::Case duplicates("a table of few distinct rows is never sampled", [] {
  Sample sample = own_losses::simulate(own_losses::Poisson(), 12 * block);
  sample.x = sample.x.array().round();
  Fed fed(std::make_shared<own_losses::Poisson>());
  fed.add(sample, 0, 12);
  CHECK(!fed.coreset.is_sampled() && fed.kept().weights.sum() == double(12 * block));
  const Vector theta = Vector::Constant(3, 0.3);
  CHECK(PlainSums(*fed.loss, fed.kept(), theta)
            .gradient.isApprox(PlainSums(*fed.loss, sample, theta).gradient, 1e-12));
});

const check::Case drift("rows that pull the fit away are kept whole, and move the point", [] {
  Sample sample = own_losses::simulate(own_losses::Poisson(), 7 * block);
  sample.y.tail(4 * block) *= 3;
  Fed fed(std::make_shared<own_losses::Poisson>());
  fed.add(sample, 0, 3);
  const Index before = fed.coreset.reservoir().rows();
  const double intercept = fed.expansion_point()[0];
  fed.add(sample, 3, 1);
  CHECK(fed.most_rows <= 3 * block);
  CHECK(fed.coreset.reservoir().rows() == before + block ||
        fed.expansion_point()[0] > intercept + 0.3);
  fed.add(sample, 4, 3);
  CHECK(check::near(fed.expansion_point()[0], intercept + std::log(15.0 / 7), 0.15));
});

const check::Case systematic("systematic sampling picks each row with its probability", [] {
  constexpr int draws = 2000;
  const Array wanted = Array::LinSpaced(23, -0.1, 1.1).max(0.0).min(1.0);
  Array counts = Array::Zero(23);
  Random random(0);
  std::vector<int> picks;
  for (int draw = 0; draw < draws; ++draw) {
    Array probabilities = Array::LinSpaced(23, -0.1, 1.1);
    pick_systematically(probabilities, random, picks);
    for (const int i : picks) ++counts[i];
  }
  CHECK(((counts / draws - wanted).abs() <= 3.5 * (wanted * (1 - wanted) / draws).sqrt()).all());
});

}  // namespace
}  // namespace coreset_tests
