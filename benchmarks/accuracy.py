"""How often each rule is right, on simulated fleets. `make accuracy` runs it."""

import argparse
import json
import os
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.simulated_capacity import COURSES, LIMITS, RAMP, STEADY, CapacityScore, capacity_runs, score_capacity
from benchmarks.simulated_rollouts import DEADLINE_SECONDS, KINDS, RolloutScore, rollout_runs, score_rollout
from benchmarks.simulated_runs import ROWS, Run, fault_runs, healthy_runs, run_of
from benchmarks.simulated_scores import Score, play, score_run, second_of
from detectors.rules import RULES
from detectors.verdicts import SEVERITIES
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.habits import HABITS

_PER_POD_HOURS = 3000
_CANARIES, _FLEETS = 200, 100
_NEAR_SHARE = 0.15
_PLAIN = "plain"
_RUNS_AHEAD_PER_JOB = 6  # So that a large fleet's run does not leave the other jobs idle.


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    traces = sorted(options.traces.glob("*.csv")) if options.traces else []
    if options.traces and not traces:
        parser.error(f"--traces: there is no CSV file in {options.traces}")
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    for option, known in (("faults", FAULTS), ("rules", {rule for rule, _ in ROWS}), ("habits", [_PLAIN, *HABITS])):
        if unknown := set(getattr(options, option) or ()) - set(known):
            parser.error(f"--{option}: there is no {min(unknown)}; choose from {', '.join(sorted(known))}")
    if options.show is not None:
        _show(run_of(options.show, traces) or parser.error(f"--show: no run has the seed {options.show}"))
        return
    print(f"Traces: {', '.join(trace.name for trace in traces) or 'none, so generated arrivals only'}")
    names = [name for name in options.faults or FAULTS if not options.rules or FAULTS[name].rule in options.rules]
    faulty = [run for run in fault_runs(options.seed, options.per_row, traces) if run.fault in names]
    healthy = (
        run
        for run in healthy_runs(options.seed, traces)
        if not options.habits or (run.habit or _PLAIN) in options.habits
    )
    with ProcessPoolExecutor(options.jobs) as pool:
        ahead = _RUNS_AHEAD_PER_JOB * options.jobs
        if faulty:
            _print_faults(list(_scores(pool, faulty, ahead)))
        if canaries := _count(options, options.canaries, _CANARIES, "rollout_regression"):
            _print_rollouts(list(pool.map(score_rollout, rollout_runs(options.seed, canaries, traces))))
        if fleets := _count(options, options.fleets, _FLEETS, "saturation_forecast"):
            _print_capacity(list(pool.map(score_capacity, capacity_runs(options.seed, fleets))))
        if options.pod_hours > 0:
            _print_healthy(_until(options.pod_hours, _scores(pool, healthy, ahead)))
        pool.shutdown(cancel_futures=True)


def _count(options: argparse.Namespace, given: int | None, usual: int, rule: str) -> int:
    is_other_part = options.faults or options.habits or (options.rules and rule not in options.rules)
    return (0 if is_other_part else usual) if given is None else given


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(prog="make accuracy ARGS=")
    add = parser.add_argument
    add("--seed", type=int, default=27_000_000, help="the first; the rules were tuned on seeds below 10,000,000")
    add("--per-row", type=int, default=20, help="runs for each rule and cause; 0 leaves the faults out")
    add("--faults", type=names, metavar="NAMES", help="only these faults")
    add("--rules", type=names, metavar="NAMES", help="only the faults for these rules")
    add("--pod-hours", type=float, default=10_000, help="of healthy fleets; 0 leaves them out")
    add("--habits", type=names, metavar="NAMES", help="only the healthy fleets with these habits")
    add("--canaries", type=int, help=f"slower ones, and equal ones; {_CANARIES} unless other runs are chosen")
    add("--fleets", type=int, help=f"steady ones, and ramps, for the limit; {_FLEETS} unless other runs are chosen")
    add("--traces", type=Path, help="a folder of CSV traces")
    add("--jobs", type=int, default=os.cpu_count() or 1, help="processes")
    add("--show", type=int, metavar="SEED", help="print every finding of one run; give the same --traces")
    return parser


def _scores(pool: Executor, runs: Iterable[Run], ahead: int) -> Iterator[Score]:
    """In order, and only a few runs ahead of what is asked for, as `runs` may have no end."""
    pending: deque[Future[Score]] = deque()
    for run in runs:
        pending.append(pool.submit(score_run, run))
        if len(pending) > ahead:
            yield _noted(pending.popleft().result())
    yield from (_noted(future.result()) for future in pending)


def _until(pod_hours: float, scores: Iterator[Score]) -> list[Score]:
    """How many hours a run has is known only afterwards, since its fleet may scale."""
    taken = []
    while pod_hours > 0:
        taken.append(next(scores))
        pod_hours -= taken[-1].pod_hours
    return taken


def _noted(score: Score) -> Score:
    notes = [f"false {alarm.worst_severity} {alarm.rule} {alarm.text}" for alarm in score.false_alarms]
    if score.run.fault and not score.has_right_cause:
        notes.append("missed" if score.delay_seconds is None else f"causes: {', '.join(score.causes)}")
    for note in notes + ["closed early"] * score.closed_early:
        print(f"{score.run}: {note}", file=sys.stderr, flush=True)
    return score


def _show(run: Run) -> None:
    scenario = run.scenario()
    print(run, scenario.world.spec, scenario.world.traffic, json.dumps(scenario.truth()["expect"]), sep="\n")
    if scenario.fault:
        print(f"The fault lasts from {scenario.start:.0f} to {scenario.end:.0f} s.")
    for finding in play(scenario, Score(run)):
        said, state = finding.diagnosis, finding.resolution or finding.status
        pod = (said.culprit or finding.subject).pod or "group"
        print(f"{second_of(finding):6.0f} s {state} {said.severity} {finding.rule}/{said.cause} {pod}: {said.summary}")
        print(f"{'':9}{json.dumps(finding.to_event()['data']['evidence'])}")


def _print_head(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def _print_faults(scores: list[Score]) -> None:
    _print_head("Rule", "Cause", "Found", "Right cause", "Median s", "Worst s", "Closed early", "False beside it")
    order = {name: place for place, name in enumerate(RULES)}
    for rule, cause in sorted(ROWS, key=lambda row: order.get(row[0], len(order))):
        names = [name for name, fault in FAULTS.items() if (fault.rule, fault.cause) == (rule, cause)]
        if not (tried := [score for score in scores if score.run.fault in names]):
            continue
        delays = [score.delay_seconds for score in tried if score.delay_seconds is not None]
        timing = f"{median(delays):.0f} | {max(delays):.0f}" if delays else "- | -"
        has_cause = cause or any(FAULTS[name].bottleneck for name in names)
        right = f"{sum(score.has_right_cause for score in tried)}/{len(delays)}" if has_cause else "-"
        print(
            f"| `{rule}` | {f'`{cause}`' if cause else 'any'} | {len(delays)}/{len(tried)} | {right} | {timing} | "
            f"{sum(score.closed_early for score in tried)} | {sum(len(score.false_alarms) for score in tried)} |",
            flush=True,
        )


def _print_rollouts(scores: list[RolloutScore]) -> None:
    _print_head("Rollout", "Runs", "Called `worse`", "Median s", "`same`", "`better`", "`too_early`", "Other incidents")
    for kind, (_, slowdown, *_) in KINDS.items():
        if not (tried := [score for score in scores if score.run.kind == kind]):
            continue
        delays = []
        for score in tried:
            delay = score.worse_after_seconds
            is_worse = delay is not None and (slowdown == 1 or delay <= DEADLINE_SECONDS)
            delays += [delay or 0.0] * is_worse
            wrong = [] if is_worse == (slowdown > 1) else ["called worse" if is_worse else f"{score.last_verdict}"]
            for note in (*wrong, *score.other_incidents):
                print(f"{kind}, seed {score.run.seed}, {score.about}: {note}", file=sys.stderr)
        last = Counter(score.last_verdict for score in tried)
        print(
            f"| {kind} | {len(tried)} | {len(delays)} | {f'{median(delays):.0f}' if delays else '-'} | "
            f"{last['same']} | {last['better']} | {last['too_early']} | "
            f"{sum(len(score.other_incidents) for score in tried)} |",
            flush=True,
        )


def _print_capacity(scores: list[CapacityScore]) -> None:
    _print_head(
        "Steady fleets bound by", "Runs", "Unknown", "Within 15%", "In the range", "Median error", "Right bound"
    )
    steady = [score for score in scores if score.run.course == STEADY]
    for name, tried in (
        {name: [s for s in steady if s.run.limit == name] for name in LIMITS} | {"all": steady}
    ).items():
        known = [(score, score.limit, score.limit.estimate / score.true_limit - 1) for score in tried if score.limit]
        near = [score for score, _, error in known if abs(error) <= _NEAR_SHARE]
        inside = [score for score, limit, _ in known if limit.low <= score.true_limit <= limit.high]
        for score in (each for each in tried if name != "all" and not (each in near and each in inside)):
            print(f"{name}, seed {score.run.seed}, {score.about}: {score.limit}", file=sys.stderr)
        error = f"{median(error for _, _, error in known):+.1%}" if known else "-"
        right = sum(score.bound_by == score.run.limit for score in tried)
        print(
            f"| {name} | {len(tried)} | {len(tried) - len(known)} | {len(near)} | {len(inside)} | {error} | {right} |"
        )
    _print_head("Demand, as a share of the limit", "Runs", "Warned of (a ramp: 2 min ahead)")
    for course in COURSES:
        tried = [score for score in scores if score.run.course == course]
        for score in (each for each in tried if each.is_warned != (course == RAMP)):
            print(f"{course}, {score.run.limit}, seed {score.run.seed}, {score.about}: {score.limit}", file=sys.stderr)
        print(f"| {course} | {len(tried)} | {sum(score.is_warned for score in tried)} |", flush=True)


def _print_healthy(scores: list[Score]) -> None:
    def counts(of: list[Score]) -> list[int]:
        found = Counter(alarm.worst_severity for score in of for alarm in score.false_alarms)
        return [found[severity] for severity in reversed(SEVERITIES)]

    _print_head("Healthy fleets", "Runs", "Pod-hours", "Critical", "Warning", "Info")
    by_habit = {name: [score for score in scores if (score.run.habit or _PLAIN) == name] for name in (_PLAIN, *HABITS)}
    for name, of in (by_habit | {"all": scores}).items():
        if of:
            hours = sum(score.pod_hours for score in of)
            print(f"| {name} | {len(of)} | {hours:,.0f} | {' | '.join(map(str, counts(of)))} |")
    scale = _PER_POD_HOURS / sum(score.pod_hours for score in scores)
    print(
        f"| per {_PER_POD_HOURS:,} pod-hours | | | {' | '.join(f'{count * scale:.2f}' for count in counts(scores))} |"
    )
    by_rule = Counter(f"{alarm.worst_severity} `{alarm.rule}`" for score in scores for alarm in score.false_alarms)
    if by_rule:
        print(f"\nFalse if healthy: {', '.join(f'{count} {name}' for name, count in by_rule.most_common())}.")


if __name__ == "__main__":
    main()
