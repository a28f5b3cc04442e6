"""`hitl takeover` and `hitl calibrate`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hitl.cli.output import Json, print_json, print_table
from hitl.cli.run import Texts, Trust


def takeover(
    folder: Annotated[Path, Parameter(name="RUN")],
    /,
    *,
    person: str | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    miss_rate: float | None = None,
    rule: Texts = None,
    config: Path | None = None,
    out: Path | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Compare when to hand over to a simulated person: among hazards on the highway, elsewhere in the road's traffic.

    Parameters
    ----------
    folder
        The run folder.
    person
        Reaction times: instant, alert (the default), distracted, warned or unwarned (as real drivers'),
        measured (in the cockpit), or a file of seconds.
    episodes
        For each point; 1,000 by default, or 50 on stock highway-env.
    seed
        Of the episodes and the simulated person.
    miss_rate
        The share of unsafe episodes that the calibrated threshold may miss; 0.05 by default.
    rule
        A rule of your own, as file.py:Class. May be repeated.
    config
        A TOML file of hazard rates and other settings.
    out
        The folder for the page, CSV and JSON; by default in RUN/takeover.
    """
    from hitl.storage.config import merged, parse_as, read_toml
    from hitl.takeover.settings import TakeoverSettings

    flags = {"person": {"reaction": person}, "episodes": episodes, "seed": seed, "miss_rate": miss_rate, "rules": rule}
    settings = merged(read_toml(config) if config else {}, {k: v for k, v in merged(flags).items() if v != {}})
    parse_as(TakeoverSettings, settings)  # a typing mistake need not wait for the heavy imports
    from hitl.run import load

    result = load(folder, trust=trust).takeover(out, **settings)
    if json:
        print_json(result)
    else:
        _print_comparison(result)


def calibrate(
    folder: Annotated[Path, Parameter(name="RUN")],
    /,
    *,
    miss_rate: float | None = None,
    episodes: int | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Find the risk from which intervention mode asks, with a guaranteed miss rate.

    Parameters
    ----------
    folder
        The run folder.
    miss_rate
        The share of unsafe episodes that may go without a timely alarm, such as 0.01; by default the run's.
    episodes
        The most to play; 2,048 by default.
    """
    from hitl.run import load

    result = load(folder, trust=trust).calibrate(miss_rate, episodes)
    if json:
        print_json(result)


def _print_comparison(result: dict[str, Any]) -> None:
    def row(policy: dict[str, Any]) -> tuple[str, ...]:
        point = policy["at_budget"] or policy["points"][0]
        low, high = point["crash_rate_interval"]
        return (
            policy["name"],
            f"{point['human_share']:.1%}",
            f"{point['crash_rate']:.1%} ({100 * low:.1f}-{100 * high:.1f})",
            f"{point['success_rate']:.0%}",
            f"{point['requests_per_hour']:.0f}",
            str(point["missed_hazards"]),
            f"{point['mean_speed']:.1f}",
        )

    settings, rival = result["settings"], result["best_rival"]
    if result["ratio"] is None:
        print(f"The best rival, {rival}, never crashed.")
    else:
        low, high = result["ratio_interval"]
        print(
            f"At equal human time the predictor has {result['ratio']:.2f} times the crashes of the best rival, "
            f"{rival} (95% interval {low:.2f} to {high:.2f})."
        )
    title = (
        f"Each policy with the simulated person ({settings['person']['reaction']}) driving "
        f"{100 * settings['budget']:g}% of the time, as nearly as it can, in {settings['episodes']:,} episodes"
    )
    columns = ("Policy", "Person", "Crashes (95%)", "Done", "Asks/h", "Miss", "m/s")
    print_table(title, columns, map(row, (*result["policies"], result["gate_alone"])))
    ours = result["policies"][0]
    chosen = ours["points"][ours["best"]]
    print(
        f"Tuning chose to ask from a predictor's score over {chosen['threshold']:.3g}. The person then drove "
        f"{chosen['human_share']:.1%} of the time{'' if ours['within_budget'] else ' (over the budget)'}."
    )
    print(f"Page: {result['page']}")
