import jax
import numpy as np
import pytest
import torch

from ribs_qdhf import AutoencoderMeasure, HingeTripletMeasure, PCAMeasure, TripletMeasure, export_measure
from ribs_qdhf.storage.apply_measure import apply_measure

POINTS = np.random.default_rng(0).normal(size=(300, 6))
BENT = np.column_stack([np.sin(2 * POINTS[:, 0]), POINTS[:, 1] ** 2])
# The model, the features, what the judge goes by, and an array that only such a fit has.
FITS = {
    "linear": (TripletMeasure(), 5 + 3 * POINTS, POINTS[:, :2], "projection"),
    "whole distance": (TripletMeasure("auto"), POINTS, POINTS, "projection"),
    "heavy tails": (
        TripletMeasure(),
        np.exp(3 * POINTS * [1, 1, 1, 0, 0.1, 0.1]),
        POINTS[:, :2],
        "tail_gain",
    ),
    "bumps": (TripletMeasure(), POINTS, BENT, "bump_centres"),
    "bumps, any number of axes": (TripletMeasure("auto"), POINTS, BENT, "bump_centres"),
    "hinge": (HingeTripletMeasure(seed=0), POINTS, POINTS[:, :2], "projection"),
    "components": (PCAMeasure(3), POINTS, POINTS, "projection"),
    "autoencoder": (AutoencoderMeasure(steps=50, seed=0), POINTS, POINTS, "layer_bias1"),
}


def exported(folder, *arguments):
    export_measure(folder / "measure.npz", *arguments)
    with np.load(folder / "measure.npz", allow_pickle=False) as arrays:
        return dict(arrays)


@pytest.mark.parametrize("fit", FITS)
def test_numpy_torch_and_jax_give_the_models_own_measures(fit, judged, tmp_path):
    model, features, truth, mark = FITS[fit]
    model.fit(features, judged(truth, 600))
    arrays = exported(tmp_path, model, features)
    assert mark in arrays
    assert ("projection" in arrays) == (mark == "projection")
    probes = np.concatenate([features, 20 * features[:20]])
    expected = model.transform(probes)
    for xp, tolerance in [(np, 1e-9), (torch, 1e-9), (jax.numpy, 1e-3)]:
        own = {name: xp.asarray(values) for name, values in arrays.items()}
        measures = apply_measure(own, xp.asarray(probes), xp)
        np.testing.assert_allclose(measures, expected, atol=tolerance * np.abs(expected).max())
    np.testing.assert_allclose(arrays["ranges"].T, np.percentile(expected[:300], [0, 100], axis=0), atol=1e-9)
    if hasattr(model, "jacobian"):
        tensors = {name: torch.tensor(values) for name, values in arrays.items()}
        slopes = torch.func.jacrev(lambda row: apply_measure(tensors, row[None], torch)[0])
        np.testing.assert_allclose(
            slopes(torch.tensor(features[0])), model.jacobian(features[:1])[0], rtol=1e-2, atol=1e-3
        )


def test_an_archives_file_gives_its_elites_measures(arm, kind, tmp_path):
    archive = arm.drive(arm.scheduler(arm.archive(kind))).archive
    arrays, elites = exported(tmp_path, archive), archive.data()
    linear = (elites["features"] - arrays["mean"]) @ arrays["projection"] + arrays["offset"]
    np.testing.assert_allclose(linear, elites["measures"], atol=1e-9)
    np.testing.assert_allclose(apply_measure(arrays, elites["features"], np), elites["measures"], atol=1e-9)


def test_what_the_arrays_cannot_hold_is_refused(arm, tmp_path):
    class Doubled(PCAMeasure):
        def transform(self, features):
            return 2 * super().transform(features)

    for source in (Doubled().fit(POINTS), TripletMeasure(), arm.archive()):
        with pytest.raises(TypeError, match="can be exported"):
            export_measure(tmp_path / "measure.npz", source)
