#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sacpp/detail/data/fingerprint.hpp"
#include "sacpp/detail/fits/band_sums.hpp"
#include "sacpp/detail/fits/near_sums.hpp"
#include "sacpp/detail/inference/cluster_means.hpp"
#include "sacpp/detail/inference/sandwich_sums.hpp"
#include "sacpp/detail/methods/row_format.hpp"
#include "sacpp/detail/sketch/brackets.hpp"

namespace sacpp {

/// One further reading of all the rows of an exact fit, and what the fit wants summed over them.
/// The rows may come in any order and any chunks. Copies of a blank pass may each take some, on
/// other machines too, and then be merged.
class Pass {
 public:
  /// One to load a stored pass into.
  explicit Pass(const detail::Model& model) : model_(&model) {}

  void add(const Table& table) {
    const detail::Crew crew;
    const int threads = detail::thread_count(options_.n_jobs);
    try {
      table.check_shapes();
      format_.check(*model_, table);
      const detail::Screen screen = format_.screen(options_, table);
      std::vector<detail::RowSums*> sums;
      std::vector<const detail::RowSums*> blanks;
      for (Sum& sum : sums_) {
        sums.push_back(sum.own.get());
        blanks.push_back(sum.blank.get());
      }
      detail::Source(table, screen, threads).add_to(sums, blanks);
    } catch (const LimitError&) {
      throw;
    } catch (const InputError& error) {
      throw InputError(message(changed, error.what()));  // The first pass took every row.
    }
    seen_.add(table, threads);
  }

  /// Takes a copy of the same blank pass, which has read other rows.
  void merge(const Pass& later) {
    bool same = model_ == later.model_ && number_ == later.number_ && first_ == later.first_ &&
                sums_.size() == later.sums_.size();
    for (std::size_t k = 0; same && k < sums_.size(); ++k)
      same = std::string_view(sums_[k].own->kind()) == later.sums_[k].own->kind();
    require(same && this != &later, "cannot merge passes that are not copies of one");
    for (std::size_t k = 0; k < sums_.size(); ++k) sums_[k].own->merge(*later.sums_[k].own);
    seen_.merge(later.seen_);
  }

  const detail::Model& model() const { return *model_; }
  /// The stream was pass 1.
  int number() const { return number_; }

  void serialize(detail::Archive& archive) {
    archive("options", options_)("number", number_)("first", first_)("seen", seen_);
    format_.serialize(archive, *model_, options_);
    std::size_t count = sums_.size();
    archive("count", count);
    constexpr std::array names{"first_sum", "second_sum"};
    archive.expect(count <= names.size() && format_.features() > 0);
    sums_.resize(count);
    for (std::size_t k = 0; k < count; ++k) archive(names.at(k), sums_[k], format_.spec());
  }

 private:
  friend class AnyEstimator;
  static constexpr const char* changed =
      "the source changed between passes, so it has no exact fit: ";

  struct Sum {
    detail::Owned<detail::RowSums> own;
    detail::Owned<detail::RowSums> blank;

    void serialize(detail::Archive& archive, const detail::Specification& spec) {
      std::string kind = own ? own->kind() : "";
      archive("kind", kind);
      if (archive.loading())
        own = blank = of_kind<detail::SandwichSums, detail::BandSums, detail::NearSums,
                              detail::BracketSums, detail::ClusterMeans>(kind);
      archive.expect(bool(own));
      archive("own", *own, spec)("blank", *blank, spec);
    }

    template <class... Kinds>
    static detail::Owned<detail::RowSums> of_kind(const std::string& kind) {
      detail::Owned<detail::RowSums> sums;
      ((kind == Kinds::name ? sums.reset(new Kinds()) : void()), ...);
      return sums;
    }
  };

  Pass(const detail::Model& model, Options options, detail::RowFormat format,
       const detail::Fingerprint& first, int number, const std::vector<detail::RowSums*>& sums)
      : model_(&model),
        options_(std::move(options)),
        format_(std::move(format)),
        number_(number),
        first_(first) {
    for (const detail::RowSums* each : sums) {
      sums_.push_back({detail::Owned<detail::RowSums>(each->clone()),
                       detail::Owned<detail::RowSums>(each->clone())});
    }
  }

  /// Gives its sums to those that it was made from, if it has read the rows of the first pass.
  void deliver(const std::vector<detail::RowSums*>& sums) const {
    require(seen_.rows == first_.rows, changed, "it had ", first_.rows, " rows, and now has ",
            seen_.rows);
    require(seen_ == first_, changed, "its rows hold other values");
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k]->merge(*sums_.at(k).own);
  }

  const detail::Model* model_;
  Options options_;
  detail::RowFormat format_;
  int number_ = 0;
  detail::Fingerprint first_;
  detail::Fingerprint seen_;
  std::vector<Sum> sums_;
};

}  // namespace sacpp
