"""The probe, and the fused method that builds on it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from harness_plugin.core.errors import SecondlookError
from harness_plugin.methods.fused import Fused
from harness_plugin.methods.temperature import Temperature
from harness_plugin.methods.trajectory import Trajectory
from harness_plugin.metrics import formulas
from tests.synthetic import line, run, training


@pytest.fixture(scope="module")
def seen():
    return training(run(600))


@pytest.fixture(scope="module")
def unseen():
    return training(run(1500, seed=1)).batch


def score(metric, method, batch):
    answers = method.answer(batch)
    return metric(answers.confidence, batch.right(answers.choice), np.ones(len(batch)))


def accuracy(method, batch):
    return batch.right(method.answer(batch).choice).mean()


def meaningless(random, words=6):
    return " ".join(f"w{number}" for number in random.integers(300, size=words))


def worded(n, seed=0, *, telling=0.7, width=0):
    """The model knows nothing. Most texts hold one of ten words that give their label away."""
    random, lines = np.random.default_rng(seed), []
    for i in range(n):
        gold = "abc"[random.integers(3)]
        clue = f"{gold * 3}clue{random.integers(10)}" if random.random() < telling else ""
        evidence = {"hidden": random.normal(size=width)} if width else {}
        text, probs = f"{meaningless(random)} {clue}", random.uniform(0.2, 0.8, 3)
        lines.append(line(i, probs=probs, evidence=evidence, gold=[gold], text=text))
    return lines


def test_the_probe_finds_where_errors_form_and_is_calibrated(seen, unseen):
    probe = Trajectory.fit(seen)
    effects = probe.effects()
    assert np.unravel_index(effects.argmax(), effects.shape) == (2, 3)
    assert (effects == 0).mean() > 0.4
    assert score(formulas.auroc, probe, unseen) > 0.86
    assert score(formulas.ece, probe, unseen) < 0.05


def test_the_probes_contributions_and_the_msp_make_up_its_log_odds(seen, unseen):
    probe = Trajectory.fit(seen)
    rest = probe.slope * probe.score(unseen) - probe.contributions(unseen).sum(axis=(1, 2))
    by_msp = rest[np.argsort(unseen.log_probs.max(axis=1))]
    assert (np.diff(by_msp) < 1e-4).all()


def test_features_of_another_depth_are_refused(seen):
    with pytest.raises(SecondlookError, match="33 numbers, and these have 55"):
        Trajectory.fit(seen).answer(training(run(60, layers=5)).batch)


def test_fused_beats_its_inputs(seen, unseen):
    fused, probe = Fused.fit(seen), Trajectory.fit(seen)
    assert accuracy(fused, unseen) > accuracy(probe, unseen) + 0.05
    assert score(formulas.aurc, fused, unseen) < score(formulas.aurc, probe, unseen)
    assert score(formulas.ece, fused, unseen) < 0.05


def test_a_hidden_state_of_noise_gets_no_head():
    predictions, random = run(300), np.random.default_rng(0)
    for prediction in predictions:
        prediction.evidence.hidden = random.normal(size=12)
    fused = Fused.fit(training(predictions))
    assert fused.correction.head is None
    assert "hidden" not in fused.inputs


def test_it_learns_that_long_choices_are_not_worse():
    random, predictions = np.random.default_rng(0), []
    for i in range(300):
        lengths = random.integers(10, 80, size=random.integers(2, 6))
        labels = [f"{i}.{j}".ljust(length, "x") for j, length in enumerate(lengths)]
        gold = random.integers(len(labels))
        per_character = random.normal(-1, 0.1, len(labels)) + 0.25 * np.eye(len(labels))[gold]
        evidence = {"loglikelihoods": per_character * lengths}
        predictions.append(line(i, labels, evidence=evidence, gold=[labels[gold]]))
    data = training(predictions)
    assert data.batch.right(data.batch.log_probs.argmax(axis=1)).mean() < 0.6
    assert accuracy(Fused.fit(data), data.batch) > 0.85


def test_doubtful_labels_alone_do_not_overrule_a_sure_model():
    random = np.random.default_rng(0)
    doubtful = [
        line(
            i,
            "ab",
            probs=random.uniform(0.49, 0.51, 2),
            gold=["ab"[i < 25]],
            text=meaningless(random),
        )
        for i in range(100)
    ]
    sure = training([line(1, "ab", probs=[0.01, 0.99])]).batch
    assert Fused.fit(training(doubtful)).answer(sure).choice.tolist() == [1]


def test_weights_undo_a_sample_that_favours_one_label():
    random = np.random.default_rng(0)
    predictions = [
        line(
            i, "ab", probs=random.uniform(0.4, 0.6, 2), gold=["ab"[i % 2]], text=meaningless(random)
        )
        for i in range(400)
    ]
    weighted = training(predictions, weights=[9, 1] * 200)
    answers = Fused.fit(weighted).answer(weighted.batch)
    assert (answers.choice == 0).all()
    assert answers.confidence.mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("width", [0, 100])
def test_a_useless_model_does_not_make_it_lose_to_ngrams_alone(width):
    known, new = worded(400, width=width), worded(1500, seed=1, width=width)
    rival = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    rival.fit([p.text for p in known], [p.gold[0] for p in known])
    fused, batch = Fused.fit(training(known)), training(new).batch
    to_beat = rival.score([p.text for p in new], [p.gold[0] for p in new])
    assert accuracy(fused, batch) > to_beat - 0.02 > 0.7
    assert score(formulas.ece, fused, batch) < 0.06
    assert fused.inputs == []


@pytest.mark.parametrize(("skill", "power"), [(0, 0.25), (4, 0.5)])
def test_a_weak_model_gives_up_less_accuracy_for_rare_labels(skill, power):
    lines = [p for i, p in enumerate(worded(700, telling=0.4)) if p.gold == ["a"] or i % 4 == 0]
    for p in lines:
        p.evidence.loglikelihoods["abc".index(p.gold[0])] += skill / 5
    assert Fused.fit(training(lines)).choice.power == power


def test_a_stored_fit_holds_no_text_and_answers_as_before():
    data = training(worded(200))
    fused = Fused.fit(data)
    stored = fused.model_dump_json()
    assert fused.correction.text is not None
    assert "clue" not in stored
    again = Fused.model_validate_json(stored).answer(data.batch)
    assert (again.probs == fused.answer(data.batch).probs).all()


@pytest.mark.parametrize("seed", range(3))
def test_words_that_tell_nothing_get_no_head(seed):
    assert Fused.fit(training(worded(300, seed, telling=0))).correction.text is None


def rare(n, seed):
    """The model's probability for "b" is right, and is seldom above a half."""
    random = np.random.default_rng(seed)
    chances = expit(random.normal(-3.5, 1.3, n))
    return [
        line(i, "ab", probs=[1 - p, p], gold=["ab"[int(random.random() < p)]], text=f"{seed}-{i}")
        for i, p in enumerate(chances)
    ]


def test_a_rare_label_is_answered_and_the_confidence_stays_honest():
    fused, batch = Fused.fit(training(rare(1500, 0))), training(rare(3000, 1)).batch
    answers = fused.answer(batch)
    given = answers.choice == 1
    assert given.sum() > 3 * (answers.probs[:, 1] > 0.5).sum()
    chances = np.exp(batch.log_probs[given, 1])
    assert answers.confidence[given].mean() == pytest.approx(chances.mean(), abs=0.08)
    assert answers.confidence[given].mean() < 0.5
    assert np.abs(answers.probs - np.exp(batch.log_probs)).mean() < 0.015


@pytest.fixture(scope="module")
def without_threats():
    random, lines = np.random.default_rng(0), []
    for i in range(100):
        probs = [*random.dirichlet([3, 1] if i % 2 else [1, 3]), random.uniform(0, 0.1)]
        lines.append(line(i, probs=probs, gold=["ba"[i % 2]], text=meaningless(random)))
    return training(lines)


def test_a_label_without_examples_keeps_the_models_probability(without_threats):
    new = [
        line(1, probs=[0.61, 0.02, 0.37]),
        line(2, probs=[0.1, 0.1, 0.8]),
        line(3, "c", probs=[1]),
    ]
    fused = Fused.fit(without_threats)
    assert [label.column for label in fused.unseen] == [2]
    answers = fused.answer(training(new).batch)
    assert answers.probs[:, 2] == pytest.approx([0.37, 0.8, 1])
    assert answers.probs.sum(axis=1) == pytest.approx([1, 1, 1])
    assert answers.choice.tolist() == [0, 2, 2]
    assert answers.confidence[0] < 0.63
    assert answers.confidence[1:] == pytest.approx([0.8, 1])


def test_a_label_that_the_model_often_gives_and_people_never_do_is_lowered():
    chances = np.linspace(0.3, 0.9, 192)
    data = training([line(i, "ab", probs=[1 - p, p], gold=["a"]) for i, p in enumerate(chances)])
    answers = Fused.fit(data).answer(data.batch)
    # Counted from the top, the 96th and the 12th text: 3 / 96 and 3 / 12.
    assert answers.probs[[-96, -12], 1] == pytest.approx([1 / 32, 1 / 4], rel=1e-3)
    assert answers.probs[-1, 1] == pytest.approx(0.9)


def test_hints_are_kept_where_they_help_and_dropped_where_they_do_not():
    lines = run(500)
    for p in lines:
        p.evidence.features = p.evidence.hidden = None
    helped = Fused.fit(replace(training(lines), hints_must_help=True))
    assert helped.evidence() == {"loglikelihoods", "votes", "distracted"}

    for p in lines:
        first = int(p.evidence.loglikelihoods.argmax())
        sure = float(np.exp(training([p]).batch.log_probs.max()))
        hint = p.evidence.distracted[0]
        p.evidence.distracted = [hint.model_copy(update={"answer": first, "confidence": sure})]
    assert "distracted" in Fused.fit(training(lines)).evidence()
    frugal = Fused.fit(replace(training(lines), hints_must_help=True))
    assert frugal.evidence() == {"loglikelihoods", "votes"}
    assert not any(name.startswith(("mu", "delta")) for name in frugal.coefficients)


@pytest.mark.parametrize("method", [Temperature, Fused])
def test_another_classifiers_probs_are_recalibrated(method):
    random = np.random.default_rng(0)
    chances = random.uniform(0.02, 0.98, 1500)
    stated = expit(3 * logit(chances)).round(4)
    lines = [
        line(i, "ab", gold=["ab"[int(random.random() < p)]]).model_copy(
            update={"probs": [1 - x, x]}
        )
        for i, (p, x) in enumerate(zip(chances, stated, strict=True))
    ]
    data = training(lines)
    assert np.abs(stated - chances).mean() > 0.12
    assert np.abs(method.fit(data).answer(data.batch).probs[:, 1] - chances).mean() < 0.03
