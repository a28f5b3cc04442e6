"""Flagging samples, getting them labelled, and fitting the models to what is known."""

import logging

import numpy as np

from hitl.annotation.flagging.candidates import gather_candidates
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.flagging.selection import choose_samples
from hitl.annotation.labels.records import digest
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.storage.config import Config
from hitl.storage.folder import Round, write_json
from hitl.storage.inventory import WORLD_MODEL
from hitl.storage.run import StoredRun
from hitl.training.rule_preview import share_broken
from hitl.training.takeover_evidence import takeover_judgements
from hitl.training.training_labels import training_labels
from hitl.world_model.facts.moments import Moments
from hitl.world_model.predictor.files import save_predictor
from hitl.world_model.predictor.judgements import BAD_LABEL, Judgements
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.learning import fit_predictor

log = logging.getLogger(__name__)

LATER_SHARE = 0.6
MAX_CRASHES = 30  # that count as bad labels; more would only slow the fit
UNJUDGED = 3000  # moments on which it is seen what a rule would block


def label_budget(config: Config, number: int) -> int:
    """How many samples round `number` flags."""
    labels, rounds = config.labels, config.exploration.rounds
    at_once = labels.labeller != "simulated" or config.plugins.labeller
    share = (0.0 if at_once else LATER_SHARE) if labels.later_share is None else labels.later_share
    each_later = int(labels.budget * share) // (rounds - 1) if rounds > 1 else 0
    if number == 1:
        return labels.budget - each_later * (rounds - 1)
    return each_later if number <= rounds else 0


def flag(run: StoredRun, this: Round) -> None:
    """Round 1 flags the run's first driving; each later round, the exploration before it."""
    budget = label_budget(run.folder.first_config(), this.number)
    if this.samples.exists() or not budget:
        return
    log.info("Round %d: flagging %d samples", this.number, budget)
    steps = run.first_driving() if this.number == 1 else run.steps([this.previous.file("steps.parquet")])
    assert steps is not None
    seed = seeds.derived(run.config.seed, Purpose.FITTING, this.number)
    _choose(run, steps, budget, f"r{this.number}", seed).save(this.samples)


def flag_more(run: StoredRun) -> None:
    """Spend each raise of the budget: on what guards recorded if there is enough of that, or else on all driving."""
    for number, (path, budget) in enumerate(run.folder.extra_batches().items(), 1):
        if path.exists():
            continue
        flag(run, Round(run.path, 1))  # so that people are asked once for both
        steps = run.steps(run.folder.guarded_files())
        if steps is None or len(steps.decisions) < budget:
            steps = run.driving()
        log.info("Flagging %d more samples in %s decisions", budget, f"{len(steps.decisions):,}")
        _choose(run, steps, budget, f"m{number}", seeds.derived(run.config.seed, Purpose.FLAGGING, number)).save(path)


def _choose(run: StoredRun, steps: Steps, budget: int, prefix: str, seed: int) -> Samples:
    by = run.config.embeddings.flagging
    return choose_samples(
        steps,
        run.world_model(),
        None if by == "frames" else run.encoder,
        budget,
        prefix=prefix,
        seed=seed,
        predictor=None if run.part("predictor") else run.fitted_predictor(),
        earlier=run.samples(),
        camera=None if by == "text" else run.camera(),
        senses=run.senses,
    )


def fit(run: StoredRun, this: Round) -> None:
    """Fit the anomaly predictor on every label so far, and the world model on all recorded driving."""
    if this.file("fit.json").exists():
        return
    labels, seed = run.labels.deciding_labels(), seeds.derived(run.config.seed, Purpose.FITTING, this.number)
    log.info("Round %d: fitting on %d labels", this.number, len(labels))
    driven = run.driving()
    if not run.part("predictor"):
        predictor = _fit_predictor(run, driven, seed)
        if not labels and run.rating_model():  # it has learned, though from no label
            predictor.quality["warnings"] = []
        for warning in predictor.quality["warnings"]:
            log.warning(warning)
        for words, rule in predictor.avoided.items():
            share = share_broken(rule, driven, run.senses)
            log.info(f'Avoiding "{words}", which is {share:.0%} of the driving so far.')
        save_predictor(predictor, this.file("predictor.json"))
    if not run.part("world_model"):
        run.fit_world_model(seed).save(this.file(WORLD_MODEL))
    record = {"labels": len(labels), "label_digest": digest(labels)}
    if rated := run.ratings.digest():
        record["rating_digest"] = rated
    if run.part("predictor"):
        record["own_predictor"] = True
    write_json(this.file("fit.json"), record)


def refit_predictor(run: StoredRun, this: Round) -> None:
    """Take in the takeovers that came after a round's fit."""
    seed = seeds.derived(run.config.seed, Purpose.FITTING, this.number)
    save_predictor(_fit_predictor(run, run.driving(), seed), this.file("predictor.json"))


def _fit_predictor(run: StoredRun, driven: Steps, seed: int) -> LabelledPredictor:
    samples, crashes = run.samples(), np.flatnonzero(driven.table["crashed"])[-MAX_CRASHES:]
    labels, rows = training_labels(run.labels, samples)
    by, frames = run.config.embeddings.predictor, None
    if by != "text" and samples is not None and rows:
        log.info("Embedding %d labelled frames. The gate will embed predicted ones as it drives.", len(rows))
        frames = run.camera().see(samples.road, samples[rows].judged_poses(), samples[rows].intangible())
    crashed = Moments.of_steps(driven, crashes)
    judgements = Judgements.of_labels(
        crashed[:0] if samples is None else samples.moments[rows],
        [label.verdict == "bad" for label in labels],
        [label.categories for label in labels],
        [label.explanation for label in labels],
    )
    random, model = np.random.default_rng(seed), run.world_model()
    takeovers = takeover_judgements(run, model, random)
    unjudged = gather_candidates(driven, model, random, 0, effort=0.25).moments if labels or takeovers else crashed
    return fit_predictor(
        judgements,
        run.senses,
        unspoken=Judgements.concatenate([Judgements.unspoken(crashed, BAD_LABEL, "collision_risk"), *takeovers]),
        unjudged=unjudged[random.permutation(len(unjudged))[:UNJUDGED]],
        avoided=run.avoided_rules(),
        frames=frames,
        frames_alone=by == "frames",
        seed=seed,
    )
