"""Opening a run for work, or creating it once its settings have been checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from hitl.annotation.images.models.encoder import OpenClip
from hitl.core.errors import HitlError
from hitl.core.user_code import load_class
from hitl.storage.config import Config, flattened, parse
from hitl.storage.folder import Folder
from hitl.storage.plugins import built, require_parts
from hitl.storage.run import StoredRun
from hitl.storage.run_records import code_named_by, models_named_by
from hitl.storage.scenarios import keep_tracks, make_scenario
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.rule_reader import read_rule

AnyRun = TypeVar("AnyRun", bound=StoredRun)


def open_run(
    kind: type[AnyRun],
    path: Path,
    settings: Mapping[str, Any],
    trust: bool = False,
    parts: dict[str, Any] | None = None,
) -> AnyRun:
    """Open the run at `path`, or create it once everything that it will need has been checked."""
    parts = parts or {}
    if not Folder.is_run(path):
        config = parse(settings)
        _check_beforehand(config, parts)
        folder = Folder.create(path, config)
        keep_tracks(config.scenario, path)
        return kind(folder, True, parts)
    folder = Folder(path)
    raised = folder.require_same(settings, may_raise=True)
    if settings.get("scenario", {}).get("name"):  # the first command may have been stopped before it had copied them
        keep_tracks(folder.config.scenario, path)
    models = models_named_by(folder.config)
    named_again = {*code_named_by(folder.config), *models} <= set(map(str, flattened(settings).values()))
    run = kind(folder, trust or named_again, parts)
    run.require_trust("load a model", models)
    if raised:
        folder.raise_to(raised)
    return run


def _check_beforehand(config: Config, parts: dict[str, Any]) -> None:
    scenario = make_scenario(config.scenario)
    scenario.require_an_end()
    if config.exploration.algorithm != Config().exploration.algorithm or config.learning.start_from:
        from hitl.agents.agent import Agent  # PyTorch takes seconds to import, and the default suits every road
        from hitl.agents.extra_features import Extras
        from hitl.storage.earlier_agent import earlier_agent

        agent = Agent(scenario.road, config.exploration.algorithm, config.exploration.width, extras=Extras(past=True))
        if config.learning.start_from:
            earlier_agent(config, scenario, agent)
    own = {name: load_class(spec) for name, spec in config.plugins.model_dump().items() if spec} | parts
    require_parts(own)
    if own.get("predictor") and config.labels.avoid:
        raise HitlError("Your predictor replaces the one that enforces labels.avoid. Give one of the two.")
    encoder = built("encoder", own.get("encoder") or SentenceEncoder(config.labels.encoder))
    if isinstance(encoder, SentenceEncoder):
        encoder.check()
    if {config.embeddings.flagging, config.embeddings.predictor} != {"text"}:
        OpenClip(config.embeddings.image_encoder).check()
    for words in config.labels.avoid:
        read_rule(words, encoder, scenario.road.period)
