#include <iostream>

#include "sacpp/estimators/moments.hpp"

int main() try {
  std::cout << sacpp::Mean().partial_fit(Eigen::Vector3d(1, 2, 6)).estimate() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
