"""The whole loop. Each stage reads the run folder and adds to it, so a run that was stopped just carries on."""

import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, get_args

from hitl.annotation.images.encoder import OpenClip
from hitl.calibration import recalibrate
from hitl.cockpit.call import Summons
from hitl.config import Config, flattened, merged, parse, preset_settings, read_toml
from hitl.envs.errors import HitlError, unknown
from hitl.folder import Folder, Round, read_json
from hitl.labellers import gather_labels
from hitl.parts import built, require_parts
from hitl.plugins import load_class
from hitl.run import Run, code_named_by, models_named_by
from hitl.scenarios import make_scenario
from hitl.stages.assess import assess, summarise
from hitl.stages.demonstrate import demonstrate
from hitl.stages.label import digest, fit, flag
from hitl.stages.supervise import TAUGHT, supervise, untaught
from hitl.world_model.avoid import read_rule
from hitl.world_model.encoders import SentenceEncoder

Stage = Literal["demonstrate", "flag", "label", "fit", "clone", "explore", "report"]


def train(
    path: Path | str,
    *,
    preset: str | None = None,
    config: Path | str | Mapping[str, Any] | None = None,
    until: Stage = "report",
    trust: bool = False,
    **parts: Any,
) -> Run:
    """As `hitl run`. `config` is a TOML file or its tables; `parts`, such as `gate=MyGate()`, replace ours."""
    tables = read_toml(Path(config)) if isinstance(config, Path | str) else config or {}
    run = open_run(Path(path), merged(preset_settings(preset or "default"), tables), trust, parts)
    advance(run, until)
    return run


def open_run(path: Path, settings: Mapping[str, Any], trust: bool = False, parts: dict[str, Any] | None = None) -> Run:
    """Open the run at `path`, or create it once everything that it will need has been checked."""
    parts = parts or {}
    if not Folder.is_run(path):
        config = parse(settings)
        _check_beforehand(config, parts)
        return Run(Folder.create(path, config), True, parts)
    folder = Folder(path)
    folder.require_same(settings)
    models = models_named_by(folder.config)
    named_again = {*code_named_by(folder.config), *models} <= set(map(str, flattened(settings).values()))
    run = Run(folder, trust or named_again, parts)
    run.require_trust("load a model", models)
    return run


def _check_beforehand(config: Config, parts: dict[str, Any]) -> None:
    make_scenario(config.scenario)
    own = {name: load_class(spec) for name, spec in config.plugins.model_dump().items() if spec} | parts
    require_parts(own)
    encoder = built("encoder", own.get("encoder") or SentenceEncoder(config.labels.encoder))
    if isinstance(encoder, SentenceEncoder):
        encoder.check()
    if {config.embeddings.flagging, config.embeddings.predictor} != {"text"}:
        OpenClip(config.embeddings.image_encoder).check()
    for words in config.labels.avoid:
        read_rule(words, encoder)


def advance(run: Run, until: Stage = "report") -> dict[str, Any]:
    """Do whatever is still to do, up to the next `until` stage, and return the summary."""
    if until not in get_args(Stage):
        raise unknown("stage", until, get_args(Stage))
    if run.gates_on_learned_model and not run.part("world_model"):
        logging.getLogger(__name__).warning("The gate uses the learned world model, fitted to this run's driving.")
    with run.folder.exclusive(), closing(Summons(run.path)) as summons:
        run.folder.check_weights()
        _require_labels(run)
        demonstrate(run)
        if until != "demonstrate" and _play_rounds(run, until, summons) and until == "report":
            from hitl.report.page import write_report

            assess(run)
            summary = summarise(run)
            write_report(run, summary)
            return summary
        return summarise(run)


def _require_labels(run: Run) -> None:
    """SQLite takes an emptied file for a new one, and the run would then unlearn what people had said."""
    learned = sum(read_json(last.file("round.json"))["labels"] for last in run.folder.rounds()[-1:])
    if learned and not run.labels.sources() and not run.labels.history():
        raise HitlError(
            f"{run.labels.path} is missing or empty, but the run has learned from {learned} labels. Restore it from a "
            f"copy, or fetch them again with `hitl label studio` or `hitl label import`. To label afresh, delete "
            f"{run.path / 'rounds'}."
        )


def _play_rounds(run: Run, until: Stage, summons: Summons) -> bool:
    """Whether the last round was finished."""
    while (this := _next_round(run)) is not None:
        flag(run, this)
        if until == "flag" or not (this.file("fit.json").exists() or gather_labels(run)) or until == "label":
            return False
        fit(run, this)
        if until == "fit":
            return False
        from hitl.stages import learn  # Stable-Baselines3 takes seconds to import

        learn.clone(run, this)
        if until == "clone":
            return False
        learn.practise(run, this)
        supervise(run, this, summons)
        recalibrate(run, this)
        learn.explore(run, this)
    return True


def _next_round(run: Run) -> Round | None:
    """After the planned rounds there is one more whenever labels, demonstrations or supervision have changed."""
    finished = run.folder.rounds()
    if len(finished) >= run.config.exploration.rounds:
        last = read_json(finished[-1].file("round.json"))
        shown = [file.name for file in run.folder.demonstration_files()]
        same = last["label_digest"] == digest(run.labels.labels()) and last["demonstrations"] == shown
        if same and not untaught(run, finished[-1].file(TAUGHT)):
            return None
    return Round(run.path, len(finished) + 1)
