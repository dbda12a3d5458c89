"""The scenes that are each made to show one thing, and the scores that use their true masks."""

import numpy as np
import pytest
from sklearn.metrics import jaccard_score, precision_score, recall_score

from viewaudit.audit.spotless_plan import scenes
from viewaudit.data.captures import DISTRACTOR, FAR_TWIN, NEAR_TWIN, SHADOW, STATIC, THIN, TRANSPARENT
from viewaudit.data.tabletop import RARE, RARE_VIEWS, Tabletop, tabletop_capture
from viewaudit.geometry.cameras import viewmat_centres
from viewaudit.metrics.distractors import Leakage, MaskScores

SCENES = scenes(Tabletop(views=12, test_views=4, width=96, points=60))


def traced(name):
    capture = tabletop_capture(SCENES[name])
    photos, clean = (np.stack([view.image for view in views]) / 255 for views in (capture.train, capture.clean))
    return capture, photos, clean, np.stack([view.truth for view in capture.train])


def contrast(name, mark):
    _, photos, clean, truth = traced(name)
    return np.abs(photos - clean)[truth == mark].mean()


def test_the_levels_hide_what_they_say():
    for name in ("low", "main", "high", "crowded"):
        assert traced(name)[0].occlusion == pytest.approx(SCENES[name].occlusion, abs=0.05)


def test_camouflaged_and_transparent_things_are_faint():
    usual = contrast("main", DISTRACTOR)
    assert contrast("camouflage", DISTRACTOR) < 0.7 * usual
    assert contrast("ghosts", TRANSPARENT) < 0.5 * usual


def test_drift_is_one_gain_for_each_photo_and_channel_and_spares_the_test_views():
    (steady, _, plain, _), (drifting, _, tinted, _) = traced("main"), traced("drift")
    gains = np.nanmedian(tinted / np.where(plain > 0.2, plain, np.nan), axis=(1, 2))
    assert np.abs((plain * gains[:, None, None]).clip(0, 1) - tinted).mean() < 0.005
    assert min(gains[:, 1].std(), (gains[:, 0] / gains[:, 2]).std()) > 0.08
    assert np.array_equal(steady.test[0].image, drifting.test[0].image)


def test_strings_are_thin_and_twins_are_static_oranges():
    strings = traced("balloons")[3] == THIN
    assert (strings[..., :-2] & strings[..., 1:-1] & strings[..., 2:]).sum() < 0.2 * strings.sum()
    _, _, clean, truth = traced("twins")
    for mark in (NEAR_TWIN, FAR_TWIN):
        red, green, blue = np.median(clean[truth == mark], axis=0)
        assert red > 1.5 * green > 6 * blue


def test_few_photos_look_from_the_side_of_the_rare_test_views():
    capture = traced("one-sided")[0]
    assert sum(viewmat_centres(view.viewmat)[0] < 0 for view in capture.train) == RARE_VIEWS
    assert [viewmat_centres(v.viewmat)[0] < 0 for v in capture.test] == [v.name.endswith(RARE) for v in capture.test]


def test_mask_scores_are_scikit_learns_without_the_shadows():
    rng, scores = np.random.default_rng(0), MaskScores()
    truth = rng.choice([STATIC, SHADOW, THIN, DISTRACTOR], (3, 9, 9)).astype(np.uint8)
    masked = rng.random(truth.shape) < truth / 400 + 0.2
    for pair in zip(masked, truth, strict=True):
        scores.add(*pair)
    found, counted = scores.values(), truth != SHADOW
    for name, score in {"iou": jaccard_score, "precision": precision_score, "recall": recall_score}.items():
        assert found[name] == pytest.approx(score(truth[counted] >= THIN, masked[counted]))
    assert found["shadow"] == pytest.approx(masked[~counted].mean())


@pytest.mark.parametrize("opacity", [0, 0.3, 1])
def test_leakage_is_the_opacity_with_which_distractors_are_drawn(opacity):
    rng, leakage = np.random.default_rng(0), Leakage()
    clean, photo = rng.integers(0, 256, (2, 64, 64, 3), np.uint8)
    truth = rng.choice([STATIC, SHADOW, DISTRACTOR], (64, 64)).astype(np.uint8)
    drawn = np.where(truth == DISTRACTOR, opacity, 0.6)[..., None]
    leakage.add(clean + drawn * (photo.astype(float) - clean) + rng.normal(0, 20, clean.shape), photo, clean, truth)
    assert leakage.values() == pytest.approx({"all": opacity, "solid": opacity, "shadow": 0.6}, abs=0.01)
