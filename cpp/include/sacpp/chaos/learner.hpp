#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/staged_learner.hpp"
#include "sacpp/detail/chaos/textbook_learner.hpp"

namespace sacpp {

/// Learns the root theta(w) of E H(theta, X, w) = 0 as a chaos expansion. It holds numbers only:
/// the field and the source of draws are given to each call. Draws are taken a block at a time, and
/// an error or an interrupt loses at most the block at hand.
class ChaosLearner {
 public:
  static constexpr const char* kind = "ChaosLearner";

  ChaosLearner() = default;

  explicit ChaosLearner(LearnerSetup setup) : setup_(std::move(setup)) {
    setup_.validate();
    if (setup_.start) {
      const Matrix& coefficients = setup_.start->coefficients;
      setup_.options.theta0.resize(coefficients.cols());
      for (Index j = 0; j < coefficients.cols(); ++j) setup_.options.theta0[j] = coefficients(0, j);
    }
    shape_.w = setup_.inputs.size();
    if (!is_staged()) method_ = TextbookLearner();
  }

  const LearnerSetup& setup() const { return setup_; }
  Count n_draws() const { return draws_; }
  Count n_omitted() const { return failures_.count(); }  ///< Of those, the ones that failed.
  void attach(const Inputs& inputs) { setup_.inputs.attach(inputs); }

  /// Spends at most `n_draws` more draws.
  void run(const RootProblem& problem, Count n_draws) {
    require(n_draws >= 0 && n_draws < (Count{1} << 60) - issued_,
            "n_draws must be from 0 to 2**60, got ", n_draws);
    require(problem.simulator == nullptr || problem.transition == nullptr,
            "give sample or transition, not both");
    require(!problem.omit_failed || problem.transition == nullptr,
            "nan_policy=\"omit\" needs a sample: a chain cannot go on from a state that failed");
    const Count end = draws_ + n_draws;
    std::vector<Request> queue;
    for (Count spent = 1; draws_ < end && spent > 0;) {
      poll_interrupt();
      if (queue.empty()) hand_over();
      spent = problem.transition != nullptr ? run_chains(problem, end - draws_)
                                            : run_block(problem, end - draws_, queue);
      draws_ += spent;
      issued_ += spent;
      problem.report(spent);
    }
    if (auto* staged = std::get_if<StagedLearner>(&method_))
      staged->solve_kept_draws(setup_, shape_, problem.field);
  }

  /// The values of w, and the quasi-random points, of `n` draws to be made elsewhere.
  Request ask(Index n) {
    require(n >= 1 && n <= (Index{1} << 28) / (shape_.w + setup_.options.noise),
            "ask can give 1 to 2**28 numbers, got n = ", n);
    hand_over();
    auto* staged = std::get_if<StagedLearner>(&method_);
    Request all = staged != nullptr
                      ? ask_stages(*staged, n)
                      : std::get<TextbookLearner>(method_).request(setup_, issued_, awaited_, n);
    issued_ += n;
    awaited_ += n;
    return all;
  }

  /// Takes a draw for each row of w: all of them or, after an error, none.
  /// With `omit_failed`, those that have a NaN are left out.
  void tell(const Field& field, const RowView& w, const Draws& draws, bool omit_failed = false) {
    setup_.inputs.require_points(w);
    require(draws.rows == w.rows(), "x must have a row for each of the ", w.rows(),
            " rows of w, got ", draws.rows);
    if (w.rows() == 0) return;
    take(field, w, draws, omit_failed,
         [&](StagedLearner& staged, const Shape& shape, const Draws& kept) {
           all_or_nothing(staged, [&] {
             staged.tell(setup_, shape, field, w, draws, kept.rows < draws.rows);
           });
         });
    draws_ += w.rows();
    issued_ = std::max(issued_, draws_);
    awaited_ = std::max<Count>(awaited_ - w.rows(), 0);
  }

  /// What the draws so far give. Reading it never changes the rest of a run.
  ChaosExpansion expansion() const {
    ChaosExpansion found;
    const Index size = shape_.theta > 0 ? shape_.theta : setup_.options.theta0.size();
    if (const auto* staged = std::get_if<StagedLearner>(&method_)) {
      found = staged->expansion(setup_, shape_);
    } else {
      found = TextbookLearner(std::get<TextbookLearner>(method_)).expansion(setup_, size);
    }
    found.n_draws = draws_;
    found.n_omitted = failures_.count();
    found.ascending = ascending_;
    found.distrust(failures_.warning());
    return found;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("setup", setup_)("shape", shape_)("draws", draws_)("issued", issued_);
    archive("awaited", awaited_).choice("method", method_, {"staged", "textbook"});
    archive.added("failures", failures_).added("ascending", ascending_);
    for (const Index j : ascending_) archive.expect(j >= 0 && j < shape_.theta);
    if (archive.loading()) {
      const auto* box = std::get_if<Box>(&setup_.options.bounds);
      archive.expect(
          (shape_.theta == 0 || box == nullptr || box->fits(shape_.theta)) &&
          shape_.w == setup_.inputs.size() && draws_ >= 0 && draws_ <= issued_ && awaited_ >= 0 &&
          failures_.fits(setup_.inputs) && awaited_ <= issued_ && issued_ < Count{1} << 60 &&
          std::visit([&](const auto& method) { return method.fits(setup_, shape_); }, method_));
    }
  }

 private:
  using StagedLearner = detail::StagedLearner;
  using TextbookLearner = detail::TextbookLearner;
  using DrawKind = detail::DrawKind;

  /// The draws from `position` to the end of its block. Each block has its own random stream, and
  /// the ends are round numbers, so that runs cut there repeat an uncut one exactly. Blocks grow
  /// with the run, so that a call of the simulator costs little, and hold at most 8 MB of draws of
  /// this width.
  static Count block_room(Count position, Index width) {
    Count block = position < 10000    ? 1000
                  : position < 50000  ? 5000
                  : position < 200000 ? 10000
                                      : 25000;
    while (block > 200 && block * width > 1 << 20) block /= 5;
    return block - position % block;
  }

  static void all_or_nothing(StagedLearner& staged, const std::function<void()>& change) {
    StagedLearner before = staged;
    try {
      change();
    } catch (...) {
      staged = std::move(before);
      throw;
    }
  }

  bool is_staged() const {
    return setup_.options.method == Method::newton || setup_.options.scales_itself();
  }

  Shape checked_shape(const Field& field, const Draws& draws, bool chains) const {
    const Shape shape = detail::shape_with(shape_, draws, draws.rows, field, setup_.options);
    const auto* staged = std::get_if<StagedLearner>(&method_);
    if (staged != nullptr && !chains && staged->solves_apart(setup_, shape, field)) {
      require(shape.theta <= most_separate_entries, "theta can have at most ",
              most_separate_entries, " entries unless a step is given, got ", shape.theta);
    } else {
      require(!is_staged() || shape.theta <= most_measured_entries, "theta can have at most ",
              most_measured_entries, " entries unless a step is given, got ", shape.theta,
              ". The default method takes ", most_separate_entries,
              " for a Mean or Quantile of independent draws, with no Ball");
    }
    // This refuses a start or bounds of another size before any draw is kept.
    if (shape_.theta == 0) setup_.first_series(shape.theta);
    return shape;
  }

  /// Checks a draw for each row of w, and gives those that did not fail to the method.
  void take(const Field& field, const RowView& w, const Draws& draws, bool omit_failed,
            const std::function<void(StagedLearner&, const Shape&, const Draws&)>& to_stages) {
    require(draws.rows == w.rows(), "sample must return ", w.rows(), " draws, got ", draws.rows);
    std::optional<detail::Successes> successes;
    if (omit_failed) successes.emplace(w, draws);
    const Draws kept = successes ? Draws(successes->x, draws.controls) : draws;
    // A block of lone NaNs does not show how wide a draw is.
    const Shape shape = kept.rows > 0 ? checked_shape(field, kept, false) : shape_;
    if (auto* staged = std::get_if<StagedLearner>(&method_)) {
      to_stages(*staged, shape, kept);
    } else if (kept.rows > 0) {
      std::get<TextbookLearner>(method_).absorb(setup_, shape, field,
                                                successes ? RowView(successes->w) : w, kept);
    }
    shape_ = shape;
    if (shape.theta > 0) ascending_ = field.ascending();
    if (omit_failed) failures_.add(setup_.inputs, w, draws);
  }

  /// Averaging that scales itself starts with the default method, as its pilot.
  void hand_over() {
    const auto* staged = std::get_if<StagedLearner>(&method_);
    if (staged == nullptr || setup_.options.method == Method::newton || !staged->is_ready(setup_))
      return;
    const detail::StagedFit fit = staged->fit(setup_);
    if (fit.ball_is_active()) return;
    std::vector<detail::ScaleModel> slopes(shape_.theta);
    for (Index j = 0; j < shape_.theta; ++j) slopes[j] = fit.slope(j);
    // An inner sample is linear over about three standard errors, so an eighth of it over one.
    const double memory = std::max(static_cast<double>(staged->least_size()) / 8, 2.0);
    TextbookLearner textbook;
    textbook.take_over(setup_, staged->expansion(setup_, shape_), std::move(slopes), memory);
    method_ = std::move(textbook);
  }

  Request ask_stages(StagedLearner& staged, Index n) {
    Request all{0, n, RowMatrix(n, shape_.w), RowMatrix(n, setup_.options.noise)};
    all_or_nothing(staged, [&] {
      for (Index first = 0; first < n;) {
        staged.replenish(setup_, shape_, DrawKind::draws, n);
        const Request part = staged.request(setup_, 0, n - first);
        staged.hand_out(part.rows);
        detail::copy_rows(part.w, 0, all.w, first, part.rows);
        detail::copy_rows(part.uniforms, 0, all.uniforms, first, part.rows);
        first += part.rows;
      }
    });
    return all;
  }

  /// Keeps as many requests announced as the simulator wants, and takes the draws of the first.
  Count run_block(const RootProblem& problem, Count budget, std::vector<Request>& queue) {
    Simulator* simulator = problem.simulator;
    auto* staged = std::get_if<StagedLearner>(&method_);
    auto* textbook = std::get_if<TextbookLearner>(&method_);
    if (staged != nullptr && staged->ends_pooling(setup_, shape_))
      staged->solve_kept_draws(setup_, shape_, problem.field);
    if (staged != nullptr && queue.empty() &&
        !staged->replenish(setup_, shape_, simulator != nullptr ? DrawKind::draws : DrawKind::none))
      return 0;
    // The first block shows how wide a draw is, and a pilot may end after any block.
    const bool may_lead = simulator != nullptr && shape_.theta > 0 &&
                          (textbook != nullptr || setup_.options.method == Method::newton);
    const Index lead = may_lead ? simulator->lookahead() : 0;
    Count queued = 0;
    for (const Request& request : queue) queued += request.rows;
    while (detail::length(queue) <= lead && queued < budget) {
      const Count rows =
          std::min(block_room(issued_ + queued, shape_.stride() + shape_.w), budget - queued);
      Request request = staged != nullptr ? staged->request(setup_, queued, rows)
                                          : textbook->request(setup_, issued_ + queued, queued,
                                                              static_cast<Index>(rows));
      if (request.rows == 0) break;
      request.seed =
          detail::stream_seed(setup_.options.seed, detail::SeedFamily::draws, issued_ + queued);
      if (lead > 0) simulator->announce(request);
      queued += request.rows;
      queue.push_back(std::move(request));
    }
    Request request = std::move(queue.front());
    queue.erase(queue.begin());
    const Index rows = request.rows;
    const RowMatrix nothing(rows, 0);
    const RowMatrix w = textbook != nullptr || problem.omit_failed ? request.w : nothing;
    const Draws draws = simulator != nullptr ? simulator->draw(std::move(request)) : Draws(nothing);
    take(problem.field, w, draws, problem.omit_failed,
         [&](StagedLearner& own, const Shape& shape, const Draws& kept) {
           own.absorb(setup_, shape, problem.field, draws, kept);
         });
    return rows;
  }

  Count run_chains(const RootProblem& problem, Count budget) {
    const RowMatrix state = detail::first_states(setup_.options.x0, 1);
    shape_ = checked_shape(problem.field, Draws(state), true);
    ascending_ = problem.field.ascending();
    if (auto* staged = std::get_if<StagedLearner>(&method_)) {
      staged->replenish(setup_, shape_, DrawKind::chains);
      return staged->run_chains(setup_, shape_, problem, issued_, budget);
    }
    return std::get<TextbookLearner>(method_).run_chains(setup_, shape_, problem, issued_, budget);
  }

  LearnerSetup setup_;
  Shape shape_;  ///< theta has no entries until the first draws show how many.
  Count draws_ = 0;
  Count issued_ = 0;   ///< Draws taken or handed out: the place in the random streams.
  Count awaited_ = 0;  ///< Draws handed out and not told.
  std::variant<StagedLearner, TextbookLearner> method_;
  detail::Failures failures_;
  std::vector<Index> ascending_;  ///< The field's.
};

}  // namespace sacpp
