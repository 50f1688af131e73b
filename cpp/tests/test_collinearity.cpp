#include "check.hpp"
#include "fuzz.hpp"
#include "sacpp/estimators.hpp"

namespace collinearity_tests {
namespace {

using namespace sacpp;

/// Start and end times in doubles, Celsius and Fahrenheit in floats, and a label.
struct Rows {
  static constexpr Index count = 6000;
  Matrix times{count, 2};
  Eigen::MatrixXf degrees{count, 2};
  Vector y{count};

  Rows() {
    Random random(0);
    for (Index i = 0; i < count; ++i) {
      const double length = random.uniform();
      times(i, 0) = 1.7e9 + 3e7 * random.uniform();
      times(i, 1) = times(i, 0) + 20 * length;
      degrees(i, 0) = static_cast<float>(30 * random.uniform());
      degrees(i, 1) = degrees(i, 0) * 1.8F + 32;
      y[i] = random.uniform() < length ? 1 : 0;
    }
  }
};

LogisticRegression streamed(const Table& table) {
  Options options;
  options.reservoir_size = 1024;
  return LogisticRegression(options).partial_fit(table);
}

const check::Case own_types("each panel is collinear to the rounding of its own type", [] {
  const Rows rows;
  const Table table{{rows.times, rows.degrees}, rows.y};
  const std::vector<Index> fahrenheit{4};
  CHECK(LinearRegression().fit(table).result().collinear == fahrenheit);
  CHECK(streamed(table).result().collinear == fahrenheit);

  const Matrix converted = rows.degrees.cast<double>();
  const Vector epsilons = Vector::Constant(2, std::numeric_limits<float>::epsilon());
  CHECK(LinearRegression().fit(converted, rows.y).result().collinear.empty());
  const Panel marked = Panel(converted).converted_from(epsilons.data());
  CHECK(LinearRegression().fit(marked, rows.y).result().collinear == std::vector<Index>{2});
});

const check::Case damaged("a damaged whitening or rounding is refused or harmless", [] {
  const Rows rows;
  const Table table{{rows.times, rows.degrees}, rows.y};
  check::fuzz(streamed(table), 12, [](LogisticRegression& opened) { opened.conf_int(); });
});

}  // namespace
}  // namespace collinearity_tests
