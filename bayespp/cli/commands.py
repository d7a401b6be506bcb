"""What each command does."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

import pandas as pd

from bayespp.cli.problem import ProblemFile
from bayespp.cli.starter import starter_problem
from bayespp.decision.losses import CostMatrix
from bayespp.decision.strategies import FiniteStrategy
from bayespp.deployment.batch import Batch, Stream
from bayespp.errors import DataError, suggestion, warn
from bayespp.evaluation import FollowUpError
from bayespp.models.design import column_words
from bayespp.policy import Policy
from bayespp.support import ahead, progress, whole_number
from bayespp.tables import (
    File,
    Label,
    ReadOptions,
    atomic_path,
    output_format,
    read_chunks,
    read_table,
    refuse_overwrite,
    rereadable,
    write_table,
)


def init(options: Namespace) -> None:
    if options.out.exists():
        raise DataError(
            f"{options.out} already exists. Remove it, or name another file with --out."
        )
    if str(options.data) == "-" or options.data.is_fifo():
        raise DataError("A problem file names its table, so init needs a file. Save the table.")
    reading = _reading(options)
    table = read_table(options.data, reading, [options.target, *filter(None, [options.treatment])])
    text = starter_problem(
        table, options.target, options.data, options.out, reading, options.treatment
    )
    try:
        content = text.encode()
    except UnicodeEncodeError:  # Python keeps the bytes of a name that the locale cannot decode
        raise DataError(
            f"The path {options.data} is not text in this locale. Rename the file, or set "
            "PYTHONUTF8=1."
        ) from None
    with atomic_path(options.out) as temporary:
        temporary.write_bytes(content)
    print(f"Wrote {options.out}. Put your own costs in it, then: bayespp run {options.out}")


def run(options: Namespace) -> None:
    from bayespp.fitting.api import fit_recipe
    from bayespp.report import write_report

    problem = ProblemFile.read(options.problem)
    reading = _reading(options, problem.options)
    names = ["policy.nc", "evaluation.json", "report.html", *["decisions.csv"] * bool(problem.new)]
    outputs = [options.out / name for name in names]
    refuse_overwrite(outputs, [options.problem, problem.train, problem.new, problem.tune_on])
    _require_folder(options.out)
    train = read_table(rereadable(problem.train), reading, _words(problem), _classes(problem))
    if (new := problem.new and rereadable(problem.new)) is not None:
        _check_new_rows(new, reading, train.names, problem.id)
    tune_on = problem.tune_on and read_table(rereadable(problem.tune_on), reading, train.names)
    recipe = problem.recipe
    if problem.id is not None and train.has(problem.id):
        recipe = replace(recipe, ignored=(train.find(problem.id),))
    elif problem.id is not None and problem.new is None:  # a misspelt id would become a feature
        warn(
            f"{problem.train} has no column {problem.id!r}, which is given as the id. "
            f"{suggestion(problem.id, train.names)}"
        )

    # Nothing is replaced until everything is ready, so that the files always belong together.
    with progress.shown(), ExitStack() as pending:
        fit = fit_recipe(recipe, train)
        fit.diagnostics.require_ok("decide")
        policy = Policy(
            fit,
            problem.loss,
            problem.rule,
            class_priors=problem.class_priors,
            tune_on=tune_on,
            id=problem.id,
        )
        options.out.mkdir(parents=True, exist_ok=True)
        saved, figures, page, *decisions = (
            pending.enter_context(atomic_path(path)) for path in outputs
        )
        policy.save(saved)
        tally, decided = "", 0
        if new is not None:
            batch = Stream(lambda: ahead(read_chunks(new, reading, columns=train.names)))
            tally, decided = _write_decisions(policy, batch, decisions[0])
        try:
            evaluation = policy.evaluate(batch=decided or None)
        except FollowUpError as error:  # the decisions stand, and each output says why
            evaluation = error.evaluation
        text = json.dumps(evaluation.to_dict(), indent=2, ensure_ascii=False) + "\n"
        with atomic_path(figures) as temporary:  # so that a failure names this file
            temporary.write_text(text, encoding="utf-8")
        write_report(policy.fit, policy.strategy, evaluation, page)
    if problem.new is None and (stale := options.out / "decisions.csv").exists():
        warn(f"{stale} is from an earlier run: this problem names no new rows.")
    parts = [repr(policy), repr(evaluation), tally, f"Wrote {', '.join(names)} to {options.out}"]
    print("\n\n".join(filter(None, parts)))


def decide(options: Namespace) -> None:
    if str(options.out) == "-":
        options.out = None
    refuse_overwrite([options.out], [options.policy, options.rows])
    if options.out:
        output_format(options.out)
    policy, reading = Policy.load(options.policy), _reading(options)
    rows = rereadable(options.rows)
    batch: Batch = Stream(lambda: ahead(read_chunks(rows, reading, columns=_columns(policy))))
    with ExitStack() as stack:
        if options.out or not sys.stdout.isatty():
            stack.enter_context(progress.shown())
        if options.scheduler:
            from bayespp.deployment.dask import on_scheduler

            batch = stack.enter_context(on_scheduler(options.scheduler, batch, policy.fit))
        tally, _ = _write_decisions(
            policy, batch, options.out, whole_number(options.reasons, "--reasons", 0)
        )
    if options.out:
        print(f"{tally}\nWrote {options.out}")


def evaluate(options: Namespace) -> None:
    policy = Policy.load(options.policy)
    rows = read_table(rereadable(options.rows), _reading(options), _columns(policy))
    with progress.shown():
        evaluation = policy.evaluate(
            rows, groups=options.groups, time=options.time, batch=options.batch
        )
    print(json.dumps(evaluation.to_dict(), indent=2) if options.json else evaluation)


def _words(problem: ProblemFile) -> list[str]:
    """What may be the names of columns, before there is a table to parse the formula against."""
    formula = str(problem.recipe.formula)
    return [formula, *column_words(formula), *filter(None, [problem.id])]


def _classes(problem: ProblemFile) -> tuple[Label, ...]:
    """The classes that the problem names."""
    tables = problem.loss.costs.values() if isinstance(problem.loss, CostMatrix) else ()
    by_class = [each for each in (*tables, problem.class_priors) if isinstance(each, Mapping)]
    return tuple(dict.fromkeys(label for each in by_class for label in each))


def _columns(policy: Policy) -> list[str]:
    """The columns that the policy may read."""
    model = policy.fit.model
    stated = policy.fit.provenance.recipe.propensity
    optional = (n for n in (model.target.event, policy.strategy.id, stated) if isinstance(n, str))
    features = (name for column in model.columns for name in column.sources)
    return [*features, model.target.name, *policy.loss.columns, *optional]


def _require_folder(folder: Path) -> None:
    """Refuse, before the fit, a folder that could not be made or written to after it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise DataError(
            f"Cannot write to {folder}: {nearest} is not a writable folder. "
            "Name another with --out."
        )


def _check_new_rows(
    path: File, reading: ReadOptions, columns: tuple[str, ...], identifier: str | None
) -> None:
    """Meet a wrong path, encoding or id before the fit, rather than after it."""
    first = next(read_chunks(path, reading, 1000, columns))
    if identifier is not None:
        first.find(identifier)


def _reading(options: Namespace, otherwise: ReadOptions | None = None) -> ReadOptions:
    given = {field.name: getattr(options, field.name) for field in fields(ReadOptions)}
    return replace(otherwise or ReadOptions(), **{k: v for k, v in given.items() if v is not None})


def _write_decisions(
    policy: Policy, batch: Batch, path: Path | None, reasons: int = 0
) -> tuple[str, int]:
    """Returns a summary of what was decided, and the number of rows."""
    is_finite = isinstance(policy.strategy, FiniteStrategy)
    totals = pd.Series(0, ["rows", "undecided", "noted"])
    actions, attributes = pd.Series(dtype=int), {}

    def counted(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        nonlocal totals, actions
        with progress.task("Deciding") as advance:
            for chunk in chunks:
                totals += [len(chunk), chunk["action"].isna().sum(), (chunk["notes"] != "").sum()]
                if is_finite:
                    actions = actions.add(chunk["action"].value_counts(), fill_value=0)
                attributes.update(chunk.attrs)
                advance(len(chunk))
                yield chunk

    write_table(counted(policy.decide_chunks(batch, reasons)), path)
    counts = [
        f"{action} {count:,.0f}" for action, count in actions.sort_values(ascending=False).items()
    ]
    counts += [f"no action {totals.undecided:,}"] if totals.undecided else []
    detail = f": {', '.join(counts)}" if counts else ""
    rows, have = "row" if totals.rows == 1 else "rows", "has" if totals.noted == 1 else "have"
    noted = f" {totals.noted:,} {have} notes." if totals.noted else ""
    lines = [f"Decided {totals.rows:,} {rows}{detail}.{noted}"]
    for label, rate in attributes.get("class_priors", {}).items():
        interval = f"{rate['q05']:.1%} to {rate['q95']:.1%}"
        lines.append(f"Estimated rate of {label}: {rate['mean']:.1%} (90% interval {interval})")
    return "\n".join(lines), int(totals.rows)
