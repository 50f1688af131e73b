#include <iostream>

#include "check.hpp"

int main() {
  int failed = 0;
  for (const auto& [name, body] : check::Case::all()) {
    try {
      body();
    } catch (const std::exception& error) {
      std::cout << "FAILED " << name << ": " << error.what() << '\n';
      ++failed;
    }
  }
  std::cout << check::Case::all().size() << " cases, " << failed << " failed\n";
  return failed == 0 ? 0 : 1;
}
