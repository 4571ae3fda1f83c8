"""The methods that learn their measures."""

from dataclasses import replace
from functools import partial

from ribs_qdhf.experiments.methods.parts import Method, Parts
from ribs_qdhf.experiments.methods.search import Search
from ribs_qdhf.measures.autoencoder import AutoencoderMeasure
from ribs_qdhf.measures.hinge import HingeTripletMeasure
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.schedulers.schedule import paper_schedule

_TASK_FEATURES = "task_features"


def qdhf(parts: Parts) -> Search:
    """Chosen triplets, a Bayesian learner, and evenly spread elites."""
    return parts.learned(parts.spread())


def no_judgments(parts: Parts) -> Search:
    """A control: the default search with no answers, which spreads by plain distance between features."""
    return parts.learned(parts.spread(), judged=False)


def oracle(parts: Parts) -> Search:
    """A control: the default search, spreading by distance in a hand-made measure."""
    measure, options = parts.measure(), parts.archive_options()
    fields = options["extra_fields"]
    # With no answers the archive keeps its features' distances, so it is given the measure as its features.
    fields[_TASK_FEATURES] = fields.pop("features")
    axes = len(parts.task.measure_ranges[measure])
    archive = parts.spread(measure_dim="auto", feature_dim=axes, measures_dtype=float, **options)
    return replace(parts.learned(archive, judged=False), driven_by=[measure], features_field=_TASK_FEATURES)


def qdhf_paper(parts: Parts, schedule: list[int] | None = None) -> Search:
    """QDHF as published: random triplets, a hinge loss, a grid, and Gaussian mutation."""
    archive = parts.paper_grid(HingeTripletMeasure)
    # Noise would wreck a genome that is not a point in a continuous space, such as a network's topology.
    emitter = None if parts.use("emitter") else parts.emitter(archive, gaussian=parts.task.continuous)
    return parts.learned(
        archive, emitter=emitter, schedule=schedule or paper_schedule(parts.use("iterations"))
    )


def aurora(parts: Parts, model_class: type, schedule: list[int] | None = None) -> Search:
    """Measures learned from the features alone."""
    return parts.learned(parts.paper_grid(model_class), judged=False, schedule=schedule)


METHODS: dict[str, Method] = {
    "qdhf": qdhf,
    "oracle": oracle,
    "no-judgments": no_judgments,
    "qdhf-paper": qdhf_paper,
    "qdhf-base": partial(qdhf_paper, schedule=[0]),
    "aurora-pre-pca": partial(aurora, model_class=PCAMeasure, schedule=[0]),
    "aurora-inc-pca": partial(aurora, model_class=PCAMeasure),
    "aurora-pre-ae": partial(aurora, model_class=AutoencoderMeasure, schedule=[0]),
    "aurora-inc-ae": partial(aurora, model_class=AutoencoderMeasure),
}
