"""pyribs' three schedulers, with measures learned from a judge."""

from ribs.schedulers import BanditScheduler, BayesianOptimizationScheduler, Scheduler

from ribs_qdhf.schedulers.learning import LearningScheduler


class QDHFScheduler(LearningScheduler, Scheduler):  # type: ignore[misc]
    """A :class:`~ribs.schedulers.Scheduler` that is told features, and learns the measures from a judge.

    At each fit it shows the judge triplets of the elites and the batch being told, trains the archive's model
    on all answers so far, and has the archive re-insert its elites. Nothing is evaluated again.

    Args:
        archive: An archive with learned measures, or a :class:`MultiMeasureArchive` with one such member.
            The other members' measures are then told as fields named after them.
        emitters: Any pyribs emitters.
        result_archive: Any pyribs archive. It gets the learned measures, and follows them at each fit.
        judge: ``judge(reference, first, second)``. Each argument is a dict of arrays with a row per triplet:
            ``solution``, ``objective``, ``features`` and the archive's extra fields. It returns, per triplet,
            0 if ``first`` is more like ``reference``, 1 if ``second`` is, or -1 for "can't tell". It may be
            None if ``budget`` is 0.
        budget: The most judgments to ask, in all.
        iterations: The length of the run. There are up to eight fits, each as soon as the elites have moved
            to new ground, and the last by three quarters of the way.
        seed: Seeds the choice of triplets.
        schedule: Fixed iterations at which to fit, with equal shares of the budget, or
            ``{iteration: judgments}``. What a fit cannot use, for lack of triplets, passes to the next.
        active: Whether to choose triplets for what they will teach, where the model can say. A fifth are
            random in any case.
        judgments: Answers from elsewhere about the same kind of features. They cost no budget.
        result_measures: The name of a told field to use as the result archive's measures.
        wait: Whether ``tell`` waits for a fit's answers. If not, the judge is asked on another thread while
            the search goes on, and results depend on timing. Call :meth:`finish_fits` at the end.
        add_mode: As for ``Scheduler``.

    Attributes:
        history: A :class:`Fit` for each fit so far.
        iteration: The number of calls of ``tell`` so far.
        learned_archive: The archive, or its member with learned measures.
    """

    state_tag = "qdhf scheduler"


class QDHFBanditScheduler(LearningScheduler, BanditScheduler):  # type: ignore[misc]
    """:class:`QDHFScheduler` with bandit selection of emitters. It also takes ``num_active``, ``reselect``
    and ``zeta``, as :class:`~ribs.schedulers.BanditScheduler` does."""

    state_tag = "qdhf bandit scheduler"


class QDHFBayesianScheduler(LearningScheduler, BayesianOptimizationScheduler):  # type: ignore[misc]
    """:class:`QDHFScheduler` for Bayesian emitters with an ``upscale_schedule``, which it carries out."""

    state_tag = "qdhf bayesian scheduler"
