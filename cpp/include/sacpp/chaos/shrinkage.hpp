#pragma once

#include <cmath>

#include "sacpp/core/types.hpp"

namespace sacpp {

/// Empirical Bayes for noisy coefficients. Each is normal with a variance of its `guess` times a
/// ratio, and the law of the ratios, on a grid with an atom at 0, is fitted to them all by EM.
struct Shrinkage {
  Array factor;    ///< The posterior mean is this times the estimate.
  Array variance;  ///< Of the posterior.

  Shrinkage(const Array& estimate, const Array& noise, const Array& guess) {
    constexpr Index levels = 10;
    Eigen::ArrayXXd shares(estimate.size(), levels);
    Eigen::ArrayXXd likelihood(estimate.size(), levels);
    for (Index k = 0; k < levels; ++k) {
      const double ratio = k == 0 ? 0 : std::pow(10.0, -0.5 * static_cast<double>(k - 1));
      const Array total = noise + ratio * guess;
      shares.col(k) = ratio * guess / total;
      likelihood.col(k) = -0.5 * (total.log() + estimate.square() / total);
    }
    likelihood = (likelihood.colwise() - likelihood.rowwise().maxCoeff().eval()).max(-200).exp();
    Vector prior = Vector::Ones(levels);
    for (int round = 0; round < 24; ++round) {
      Vector evidence = Vector::Zero(likelihood.rows());
      evidence.noalias() += likelihood.matrix() * prior;
      const Vector inverse_evidence = evidence.cwiseInverse();
      prior = prior.array() * (likelihood.matrix().transpose() * inverse_evidence).array() + 0.2;
    }
    likelihood.rowwise() *= prior.array().transpose();
    likelihood.colwise() /= likelihood.rowwise().sum().eval();
    factor = (likelihood * shares).rowwise().sum();
    const Array spread = ((likelihood * shares.square()).rowwise().sum() - factor.square()).max(0);
    variance = factor * noise + spread * estimate.square();
  }
};

}  // namespace sacpp
