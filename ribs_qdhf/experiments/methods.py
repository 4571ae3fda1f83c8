"""The named methods. Each composes a :class:`Search` from :class:`Parts`."""

from collections.abc import Callable
from functools import partial

from ribs_qdhf.experiments import baselines, treatments
from ribs_qdhf.experiments.parts import Parts, Search
from ribs_qdhf.experiments.tasks import load_name
from ribs_qdhf.measures.autoencoder import AutoencoderMeasure
from ribs_qdhf.measures.hinge import HingeTripletMeasure
from ribs_qdhf.measures.pca import PCAMeasure

Method = Callable[[Parts], Search]


def qdhf(parts: Parts) -> Search:
    """Chosen triplets, a Bayesian learner, and evenly spread elites."""
    return parts.learned(parts.spread())


def qdhf_paper(parts: Parts, schedule: list[int] | None = None) -> Search:
    """QDHF as published: random triplets, a hinge loss, a grid, and Gaussian mutation."""
    archive = parts.paper_grid(HingeTripletMeasure)
    # Noise would wreck a genome that is not a point in a continuous space, such as a network's topology.
    emitter = parts.emitter(archive, gaussian=getattr(parts.task, "continuous", True))
    return parts.learned(archive, emitter=emitter, schedule=schedule)


def aurora(parts: Parts, model_class: type, schedule: list[int] | None = None) -> Search:
    """Measures learned from the features alone."""
    return parts.learned(parts.paper_grid(model_class), judged=False, schedule=schedule)


def map_elites(parts: Parts) -> Search:
    """Stock pyribs, on a hand-made measure."""
    return parts.hand_made(parts.grid(parts.measure()), [parts.measure()])


METHODS: dict[str, Method] = {
    "qdhf": qdhf,
    "qdhf-paper": qdhf_paper,
    "qdhf-base": partial(qdhf_paper, schedule=[0]),
    "aurora-pre-pca": partial(aurora, model_class=PCAMeasure, schedule=[0]),
    "aurora-inc-pca": partial(aurora, model_class=PCAMeasure),
    "aurora-pre-ae": partial(aurora, model_class=AutoencoderMeasure, schedule=[0]),
    "aurora-inc-ae": partial(aurora, model_class=AutoencoderMeasure),
    "map-elites": map_elites,
    **treatments.METHODS,
    **baselines.METHODS,
}


def find_method(name: str) -> Method:
    """Returns the method called ``name``, or the function that ``module:function`` names."""
    if ":" in name:
        return load_name("method", name)
    if name not in METHODS:
        raise ValueError(f"Unknown method {name!r}. The methods are {', '.join(METHODS)}.")
    return METHODS[name]
