#pragma once

#include <cmath>
#include <vector>

#include "sacpp/detail/sketch/resolution.hpp"

namespace sacpp::detail {

/// A sketch of the distribution of each column over a stretch of rows.
struct Sketches {
  std::vector<Atoms> columns;

  /// For a batch of serial errors, which needs only rough ranks at any level.
  void merge(const Sketches& other) {
    constexpr double budget = 1024;
    constexpr double rows = 4096;  // As if of so many, which gives about 700 atoms.
    constexpr double far_level = 1e-6;
    for (std::size_t j = 0; j < columns.size(); ++j) {
      columns[j] = merged(columns[j], other.columns[j]);
      if (static_cast<double>(columns[j].size()) <= 2 * budget) continue;
      Resolution({far_level}, budget).compress(columns[j], rows, Random(columns[j].size()));
    }
  }

  /// Each column is stored as a table of values and weights.
  template <class Archive>
  void serialize(Archive& archive) {
    std::vector<Matrix> tables;
    for (const Atoms& atoms : columns) {
      Matrix& table = tables.emplace_back(static_cast<Index>(atoms.size()), 2);
      for (Index i = 0; i < table.rows(); ++i) {
        table(i, 0) = atoms[i].value;
        table(i, 1) = atoms[i].weight;
      }
    }
    archive("columns", tables);
    if (!archive.loading()) return;
    columns.clear();
    for (const Matrix& table : tables) {
      archive.expect(table.cols() == 2);
      Atoms& atoms = columns.emplace_back();
      for (Index i = 0; i < table.rows(); ++i) {
        archive.expect(!std::isnan(table(i, 0) + table(i, 1)) &&
                       (i == 0 || table(i - 1, 0) <= table(i, 0)));
        atoms.push_back({table(i, 0), table(i, 1)});
      }
    }
  }
};

}  // namespace sacpp::detail
