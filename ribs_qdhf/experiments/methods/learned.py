"""The methods that learn their measures."""

from functools import partial

from ribs_qdhf.experiments.methods.parts import Method, Parts
from ribs_qdhf.experiments.methods.search import Search
from ribs_qdhf.measures.autoencoder import AutoencoderMeasure
from ribs_qdhf.measures.hinge import HingeTripletMeasure
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.schedulers.schedule import paper_schedule


def qdhf(parts: Parts) -> Search:
    """Chosen triplets, a Bayesian learner, and evenly spread elites."""
    return parts.learned(parts.spread())


def qdhf_paper(parts: Parts, schedule: list[int] | None = None) -> Search:
    """QDHF as published: random triplets, a hinge loss, a grid, and Gaussian mutation."""
    archive = parts.paper_grid(HingeTripletMeasure)
    # Noise would wreck a genome that is not a point in a continuous space, such as a network's topology.
    emitter = parts.emitter(archive, gaussian=parts.task.continuous)
    return parts.learned(
        archive, emitter=emitter, schedule=schedule or paper_schedule(parts.use("iterations"))
    )


def aurora(parts: Parts, model_class: type, schedule: list[int] | None = None) -> Search:
    """Measures learned from the features alone."""
    return parts.learned(parts.paper_grid(model_class), judged=False, schedule=schedule)


METHODS: dict[str, Method] = {
    "qdhf": qdhf,
    "qdhf-paper": qdhf_paper,
    "qdhf-base": partial(qdhf_paper, schedule=[0]),
    "aurora-pre-pca": partial(aurora, model_class=PCAMeasure, schedule=[0]),
    "aurora-inc-pca": partial(aurora, model_class=PCAMeasure),
    "aurora-pre-ae": partial(aurora, model_class=AutoencoderMeasure, schedule=[0]),
    "aurora-inc-ae": partial(aurora, model_class=AutoencoderMeasure),
}
