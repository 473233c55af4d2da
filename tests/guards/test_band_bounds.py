"""The band's mathematics, each part against something independent."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit, softmax
from sklearn.linear_model import LogisticRegression

from reticent.guards.band.basis import CONSTANT
from reticent.guards.band.certifying import in_widths
from reticent.guards.band.fits import BayesFit, LogisticFit, Uncertifiable, class_pairs, gap, shape_of
from reticent.guards.band.gate import BandGate, BandScorer
from reticent.guards.band.radius import Errors, error_sizes
from reticent.guards.coverage import GroupCounts
from reticent.guards.gate import MARGINS, NO_RESPONSE, winners


def population(count, classes):
    """A skewed number, a rare flag and 8 idle numbers, with labels that follow no linear rule."""
    generator = np.random.default_rng(0)
    number, flag = generator.exponential(0.5, count) - 0.5, generator.random(count) < 0.1
    features = np.column_stack([number, flag, generator.normal(0, 0.5, (count, 8)), np.full(count, CONSTANT)])
    scores = np.outer(np.sin(3 * number) + flag, np.arange(classes)) + generator.gumbel(size=(count, classes))
    return features, scores.argmax(axis=1)


def likely_mistakes(weights, ideal, shapes, threshold, generator):
    """Inputs around the one on the ideal boundary at which the fitted score is the most widths out."""
    inputs, shift = [], np.eye(len(ideal))[-1] * logit(threshold) / CONSTANT
    for pair, shape in zip(class_pairs(ideal), shapes, strict=True):
        ours, true = (np.linalg.solve(shape, gap(some, *pair) - shift) for some in (weights, ideal))
        worst = ours - (ours @ true) / (true @ true) * true
        inputs.append((worst + 0.2 * generator.standard_normal((300, len(worst)))) @ np.linalg.inv(shape))
    return np.vstack(inputs)


@pytest.mark.parametrize(("classes", "threshold"), [(2, 0.6), (3, 0.5)])
@pytest.mark.parametrize("fitter", [LogisticFit, BayesFit])
def test_no_input_contradicts_the_ideal_model_and_half_the_band_is_not_enough(fitter, classes, threshold):
    """At a true rate of 5%, more than 9 of 60 fail once in 1,300 seeds."""
    (features, codes), generator, failures = population(5000, classes), np.random.default_rng(1), np.zeros(2)
    ideal = fitter(features, codes, classes).weights
    for _ in range(60):
        drawn = generator.integers(len(codes), size=600)
        fit = fitter(features[drawn], codes[drawn], classes)
        shapes = np.stack([fit.shape(*pair) for pair in class_pairs(fit.weights)])
        radius = Errors.of(fit, np.ones(len(drawn), dtype=bool), 0.05).radius(shapes)
        inputs = likely_mistakes(fit.weights, ideal, shapes, threshold, generator)
        inputs *= CONSTANT / inputs[:, -1:]
        truth = winners(inputs @ ideal - logit(threshold), MARGINS)
        readings = BandScorer(None, fit.weights, shapes).read(inputs)
        for place, alpha in enumerate([radius, radius / 2]):
            answers = BandGate(MARGINS, alpha, threshold=threshold).codes(readings)
            failures[place] += ((answers != NO_RESPONSE) & (answers != truth)).any()
    assert failures[0] <= 9 < failures[1]


def test_an_errors_size_bounds_its_effect_on_every_row_that_has_one_level_of_each_category():
    generator, groups = np.random.default_rng(0), (0, 0, 0, 1, 1)
    shape = np.triu(generator.normal(size=(8, 8))) + 3 * np.eye(8)
    shape[:5, :5] = np.diag(generator.uniform(0.5, 2, 5))
    rows = np.hstack(
        [
            np.eye(4)[generator.integers(4, size=200_000), :3] * generator.exponential(1, (200_000, 1)),
            np.eye(3)[generator.integers(3, size=200_000), :2] * generator.exponential(1, (200_000, 1)),
            generator.normal(size=(200_000, 3)),
        ]
    )
    errors = generator.normal(size=(20, 8, 1))
    worst = (np.abs(rows @ errors[:, :, 0].T) / np.linalg.norm(rows @ shape, axis=1)[:, None]).max(axis=0)
    sizes = error_sizes(errors, shape[None], groups)
    assert (worst <= sizes).all() and np.median(worst / sizes) > 0.9


@pytest.mark.parametrize("classes", [2, 3])
def test_refits_in_a_batch_are_those_of_scikit_learn(classes):
    (features, codes), counts = population(400, classes), np.random.default_rng(0).poisson(1, (400, 3)).astype(float)
    for weights, count in zip(LogisticFit(features, codes, classes, 0.01).refits(counts), counts.T, strict=True):
        theirs = LogisticRegression(C=1 / 4, fit_intercept=False, tol=1e-8, max_iter=999).fit(features, codes, count)
        assert weights == pytest.approx(theirs.coef_.T, abs=0.01)


def test_the_default_fit_is_the_unpenalised_one():
    features, codes = population(400, 2)
    theirs = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10, max_iter=999).fit(features, codes)
    assert LogisticFit(features, codes, 2).weights == pytest.approx(theirs.coef_.T, abs=0.002)


def test_naive_bayes_gives_the_posterior_of_its_normal_densities():
    features, codes = population(400, 3)
    means = np.stack([features[codes == code, :-1].mean(axis=0) for code in range(3)])
    variances = ((features[:, :-1] - means[codes]) ** 2).mean(axis=0)
    joint = np.column_stack([stats.multivariate_normal(mean, variances).logpdf(features[:, :-1]) for mean in means])
    ours = features @ BayesFit(features, codes, 3).weights
    assert softmax(ours, axis=1) == pytest.approx(softmax(joint + np.log(np.bincount(codes)), axis=1))


def test_the_winner_must_clear_the_band_of_every_rival():
    generator = np.random.default_rng(0)
    weights, inputs = generator.normal(size=(3, 4)), generator.normal(size=(500, 3))
    shapes = np.triu(generator.normal(size=(6, 3, 3))) * generator.exponential(0.2, (6, 1, 1))
    scores, clears = inputs @ weights, np.ones((500, 4), dtype=bool)
    for (first, second), shape in zip(itertools.combinations(range(4), 2), shapes, strict=True):
        band = 1.5 * np.linalg.norm(inputs @ shape, axis=1)
        clears[:, first] &= scores[:, first] - scores[:, second] > band
        clears[:, second] &= scores[:, second] - scores[:, first] > band
    codes = BandGate(MARGINS, 1.5).codes(BandScorer(None, weights, shapes).read(inputs))
    assert 50 < (codes == NO_RESPONSE).sum() < 450
    assert np.array_equal(codes, np.where(clears.any(axis=1), clears.argmax(axis=1), NO_RESPONSE))


def test_in_widths_the_largest_eigenvalue_is_the_largest_variance_of_any_query():
    generator = np.random.default_rng(0)
    root, shape = generator.normal(size=(3, 3)), shape_of(generator.normal(size=(3, 5)))
    queries = generator.normal(size=(100_000, 3))
    variances = ((queries @ root) ** 2).sum(axis=1) / ((queries @ shape) ** 2).sum(axis=1)
    assert np.linalg.eigvalsh(in_widths(root, shape))[-1] == pytest.approx(variances.max(), rel=0.01)


def test_a_bootstrap_that_strays_withholds_the_certificate():
    normal, shapes = np.random.default_rng(0).normal(size=(399, 2, 1)), np.eye(2)[None]
    usual = Errors(0.05, [normal], 0.5 * normal).radius(shapes)
    assert Errors(0.05, [normal], 1.4 * normal).radius(shapes) == pytest.approx(1.4 * usual)
    with pytest.raises(Uncertifiable, match="vary more than theory"):
        Errors(0.05, [normal], 1.6 * normal).radius(shapes)


@pytest.mark.parametrize(("answered", "wrong"), [(50, 0), (800, 90), (3, 3)])
def test_the_error_bound_is_clopper_and_pearsons(answered, wrong):
    theirs = stats.binomtest(wrong, answered, alternative="less").proportion_ci(0.95).high
    assert GroupCounts("", "", 1000, answered, wrong).error_bound(0.05) == pytest.approx(theirs)
