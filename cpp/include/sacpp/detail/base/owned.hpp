#pragma once

#include <memory>
#include <utility>

namespace sacpp::detail {

/// Owns an object of a class derived from T. A copy has its own, made by `clone`.
template <class T>
class Owned : public std::unique_ptr<T> {
 public:
  Owned() = default;
  explicit Owned(std::unique_ptr<T> object) : std::unique_ptr<T>(std::move(object)) {}
  Owned(const Owned& other) : Owned(other ? other->clone() : nullptr) {}
  Owned(Owned&& other) noexcept = default;
  ~Owned() = default;

  Owned& operator=(Owned other) noexcept {
    this->swap(other);
    return *this;
  }
};

}  // namespace sacpp::detail
