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
    Array total;
    double ratio = 0;
    for (Index k = 0; k < levels; ratio = k++ == 0 ? 1 : ratio / std::sqrt(10.0)) {
      total = noise + ratio * guess;
      shares.col(k) = ratio * guess / total;
      likelihood.col(k) = -0.5 * (total.log() + estimate.square() / total);
    }
    likelihood = (likelihood.colwise() - likelihood.rowwise().maxCoeff().eval()).max(-200).exp();
    Eigen::Matrix<double, levels, 1> prior = Eigen::Matrix<double, levels, 1>::Ones();
    Vector inverse_evidence(likelihood.rows());
    for (int round = 0; round < 24; ++round) {
      inverse_evidence.noalias() = likelihood.matrix().lazyProduct(prior);
      inverse_evidence = inverse_evidence.cwiseInverse();
      for (Index k = 0; k < levels; ++k)
        prior[k] = prior[k] * likelihood.col(k).matrix().dot(inverse_evidence) + 0.2;
    }
    likelihood.rowwise() *= prior.array().transpose();
    likelihood.colwise() /= likelihood.rowwise().sum().eval();
    factor = (likelihood * shares).rowwise().sum();
    const Array spread = ((likelihood * shares.square()).rowwise().sum() - factor.square()).max(0);
    variance = factor * noise + spread * estimate.square();
  }
};

}  // namespace sacpp
