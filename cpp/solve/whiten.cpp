#include "solve/whiten.hpp"

#include <stdexcept>

#include "common/parallel.hpp"
#include "solve/factor.hpp"

namespace treesketch {
namespace {

// Variance below this share of a feature's square is rounding.
constexpr double kRounding = 1e-12;

Matrix checked(const Ragged<double>& matrices, Index edge, Index rows, Index columns) {
  if (edge >= matrices.size() || matrices.length(edge) != rows * columns) {
    throw std::invalid_argument("an edge's moments do not fit");
  }
  return ConstMatrixView(matrices[edge].data(), rows, columns);
}

// One side's features, centred and scaled to unit covariance.
struct Side {
  // `mean` comes from the rows of the cross moments, and `gram` may come from fewer.
  Side(Vector coefficients, Vector mean, Matrix gram, const Whitening& whitening)
      : constant(std::move(coefficients)), means(std::move(mean)) {
    gram /= constant.dot(gram * constant);
    const Vector gram_means = gram * constant;
    Matrix covariance = gram - gram_means * gram_means.transpose();
    const double ridge = whitening.ridge / whitening.rows * std::min(1.0, 4 * covariance.trace()) +
                         kRounding * gram.trace();
    covariance.diagonal().array() += ridge;
    whiten = whitener(covariance);
    dimension = std::max(1.0, static_cast<double>(gram.rows()) - ridge * whiten.squaredNorm());
  }

  // The constant, then the centred variates along `directions`.
  Matrix map(const Matrix& directions) const {
    const Matrix weights = whiten * directions;
    Matrix result(constant.size(), 1 + directions.cols());
    result << constant, weights - constant * (means.transpose() * weights);
    return result;
  }

  Vector constant;  // the combination of features that is 1
  Vector means;
  Matrix whiten;
  double dimension;  // how many directions the ridge leaves
};

}  // namespace

Bonds whiten(const EdgeMoments& moments, const Whitening& whitening, const std::vector<int>& ranks,
             std::vector<double>& noise) {
  const auto edges = static_cast<int>(ranks.size());
  const bool indicators = moments.below_gram.size() == 0;
  Bonds bonds(edges);
  noise.assign(edges, 0);
  parallel_for(edges, 2000.0 * moments.cross.values.size(), [&](Index edge, int) {
    const Index l = moments.below.at(edge);
    const Index m = moments.above.at(edge);
    const auto constant = [&](Index size) {
      return indicators ? Vector(Vector::Ones(size)) : Vector(Vector::Unit(size, 0));
    };
    Matrix cross = checked(moments.cross, edge, l, m);
    cross /= constant(l).dot(cross * constant(m));
    const auto side = [&](const Ragged<double>& grams, const Vector& means) {
      const Index size = means.size();
      return Side(constant(size), means,
                  indicators ? Matrix(means.asDiagonal()) : checked(grams, edge, size, size),
                  whitening);
    };
    const Side below = side(moments.below_gram, cross * constant(m));
    const Side above = side(moments.above_gram, cross.transpose() * constant(l));
    cross -= below.means * above.means.transpose();

    const Svd canonical = svd(below.whiten.transpose() * cross * above.whiten);
    const Vector correlations = canonical.values.head(lesser(l, m) - 1);
    noise[edge] =
        (std::sqrt(below.dimension) + std::sqrt(above.dimension)) / std::sqrt(whitening.rows);
    const Index kept = lesser(greater(ranks[edge], 1) - 1,
                              (correlations.array() > whitening.margin * noise[edge]).count());
    bonds.maps.below[edge] =
        below.map(canonical.u.leftCols(kept) * correlations.head(kept).cwiseInverse().asDiagonal());
    bonds.maps.above[edge] = above.map(canonical.v.leftCols(kept));
    bonds.spectra[edge].resize(1 + correlations.size());
    bonds.spectra[edge] << 1, correlations;
    bonds.ranks[edge] = static_cast<int>(1 + kept);
  });
  return bonds;
}

}  // namespace treesketch
