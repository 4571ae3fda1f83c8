"""The methods for hand-made measures: those of Pugh, Soros and Stanley's QD-Gauntlet study, and ours."""

from collections.abc import Callable
from functools import partial

from ribs.archives import ArchiveBase

from ribs_qdhf.archives.hand_made.multi_measure import MultiMeasureArchive
from ribs_qdhf.archives.hand_made.novelty import Novelty
from ribs_qdhf.archives.hand_made.novelty_grid import NoveltyGridArchive
from ribs_qdhf.archives.hand_made.populations import FitnessPopulation, NoveltyPopulation
from ribs_qdhf.archives.hand_made.two_slot_grid import TwoSlotGridArchive
from ribs_qdhf.archives.learned.grid import LearnedMeasureArchive
from ribs_qdhf.emitters import FrontierEmitter
from ribs_qdhf.experiments.methods.parts import Method, Parts
from ribs_qdhf.experiments.methods.search import Search

Member = Callable[[Parts, str], ArchiveBase]
_GUIDE_DIMS = (36, 36)


def _wraps(parts: Parts, measure: str) -> bool:
    return measure in parts.task.circular_measures


def _all_measures(parts: Parts) -> list[str]:
    names = list(parts.task.measure_ranges)
    if len(names) < 2:
        raise ValueError(
            f"{parts.use('method')} needs at least two hand-made measures, and the task has {len(names)}."
        )
    return names


def _novelty_grid(parts: Parts, measure: str) -> ArchiveBase:
    return parts.grid(measure, NoveltyGridArchive, wrap=_wraps(parts, measure))


def _two_slot_grid(parts: Parts, measure: str) -> ArchiveBase:
    return parts.grid(measure, TwoSlotGridArchive)


def fitness(parts: Parts) -> Search:
    """No measure at all."""
    return parts.hand_made(FitnessPopulation(measure_dim=0, **parts.archive_options()), [])


def one_grid(parts: Parts, member: Member) -> Search:
    """A grid over the chosen measure."""
    return parts.hand_made(member(parts, parts.measure()), [parts.measure()])


def _each_measure(parts: Parts, member: Member) -> MultiMeasureArchive:
    return MultiMeasureArchive(
        {name: member(parts, name) for name in _all_measures(parts)}, seed=parts.seed()
    )


def several_grids(parts: Parts, member: Member) -> Search:
    """A grid over each measure."""
    return parts.hand_made(_each_measure(parts, member), _all_measures(parts))


def _frontier_emitter(parts: Parts, archive: MultiMeasureArchive) -> FrontierEmitter:
    task = parts.task
    return FrontierEmitter(
        archive,
        explore=parts.use("iterations") // 3,
        mutate=task.mutate,
        refine=task.refine,
        crossover=task.crossover,
        sigma=parts.use("sigma"),
        initial_solutions=parts.initial,
        batch_size=parts.use("batch_size"),
        seed=parts.seed(),
    )


def frontier(parts: Parts) -> Search:
    """Ours: ME-ME's grids, with parents from rarely visited cells and from lineages that keep improving."""
    archive = _each_measure(parts, Parts.grid)
    return parts.hand_made(archive, _all_measures(parts), _frontier_emitter(parts, archive))


def qdhf_frontier(parts: Parts) -> Search:
    """``frontier``, with a guide learned from judgments. It replaces the first of several measures."""
    names = list(parts.task.measure_ranges)
    if not names:
        raise ValueError(
            "qdhf-frontier needs a hand-made measure beside the learned one, and the task has none."
        )
    guide = LearnedMeasureArchive(
        dims=parts.use("dims") or _GUIDE_DIMS, **parts.archive_options(learned=True)
    )
    others = {parts.fields[name]: parts.grid(name) for name in names[1:] or names}
    archive = MultiMeasureArchive({"learned guide": guide, **others}, seed=parts.seed())
    # Early fits. A guide that is blind to new ground would not show that the elites have moved there.
    schedule = {0, *(parts.use("iterations") // 3 >> halvings for halvings in range(7))}
    return parts.learned(archive, emitter=_frontier_emitter(parts, archive), schedule=schedule)


def novelty_search(parts: Parts, several: bool = False, competes: bool = False) -> Search:
    """Novelty in the chosen measure or in each, and perhaps local competition in the last."""
    names = _all_measures(parts) if several else [parts.measure()]
    novelties = {name: Novelty(parts.task.measure_ranges[name], wrap=_wraps(parts, name)) for name in names}
    arena = names[-1] if competes else None
    return parts.hand_made(
        NoveltyPopulation(novelties, local_competition=arena, **parts.archive_options()), names
    )


METHODS: dict[str, Method] = {
    "map-elites": partial(one_grid, member=Parts.grid),
    "fitness": fitness,
    "menov": partial(one_grid, member=_novelty_grid),
    "mepgd": partial(one_grid, member=_two_slot_grid),
    "ns": novelty_search,
    "nslc": partial(novelty_search, competes=True),
    "me-me": partial(several_grids, member=Parts.grid),
    "menov-menov": partial(several_grids, member=_novelty_grid),
    "ns-ns": partial(novelty_search, several=True),
    "ns-nslc": partial(novelty_search, several=True, competes=True),
    "frontier": frontier,
    "qdhf-frontier": qdhf_frontier,
}
