"""The functions behind the commands, for notebooks and scripts. A mistake raises `MotefuseError`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec
import numpy as np
import polars as pl

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError, suggest
from motefuse.models.training_options import TrainingOptions
from motefuse.recordings import is_recording
from motefuse.site.schema import Channel, Site, load_site
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.evaluation import Evaluation, LabelledLog, evaluate_replays, explained_replays
from motefuse_trainer.inspection import LogSummary, summarise
from motefuse_trainer.logs.excerpts import split_excerpts
from motefuse_trainer.logs.label_leaks import drop_label_columns, leak_notes
from motefuse_trainer.logs.log import UNLABELLED, Labels, Log
from motefuse_trainer.logs.options import LogOptions, check_zone
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.logs.sampling_period import shortest_period
from motefuse_trainer.logs.site_changes import check_missing_channels, follow_renames, with_earlier_names
from motefuse_trainer.prediction import predict_on_log
from motefuse_trainer.progress import OnMessage, discard, keeping, log_warning
from motefuse_trainer.provenance import added_channels, origin_of, was_trained_on

if TYPE_CHECKING:
    import pandas as pd

    from motefuse_trainer.retraining.refit import Retraining
    from motefuse_trainer.training_result import Training

AnyPath: TypeAlias = str | PathLike[str]
Source: TypeAlias = "AnyPath | pl.DataFrame | pd.DataFrame"
Sources: TypeAlias = "Source | Sequence[Source]"

_PLAIN = LogOptions()


def train(
    logs: Sources,
    label: str | None = None,
    *,
    ignore: Sequence[str] = (),
    site: Site | AnyPath | None = None,
    period_seconds: float | None = None,
    options: LogOptions = _PLAIN,
    on_note: OnMessage = log_warning,
    progress: OnMessage = discard,
    **training_options: Any,
) -> "Training":
    """Fit a network to logs, with or without labels, and return it with its held-out score.

    Args:
        logs: A path or a pandas or polars dataframe, or a list of them. Each is a separate recording.
        label: The column that marks events. It is short for the same field of `options`.
        ignore: Columns to leave out, in addition to those in `options`.
        site: A `Site`, or the path of a site file. By default, each column gets a node of its own.
        period_seconds: The time between ticks. By default it is the site's, or else the logs'.
        options: How to read the logs.
        on_note: Called with each note about the logs. By default, notes go to the `motefuse` logger.
        progress: Called with each line of progress. By default, they are discarded.
        **training_options: Any of the following, which are the fields of `TrainingOptions`.
        model: The name of the model to fit. The default, "auto", compares them and chooses.
        false_alarms: The highest rate of false alarms to allow, such as "1/week".
        miss_cost: The cost of a missed row, where a falsely alarmed row costs 1.
        messages: The most messages that each node may send, such as "50/day".
        alarms: The classes that raise an alarm. By default, all do except those like 0 or `normal`.
        fusion: How a vote combines its bits, such as "or", "3", "60%" or "weights".
        hidden: The number of hidden units in an LSTM.
        horizon_ticks: Predict the label this many ticks ahead.
        seed: The same logs and seed give the same bundle.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> training = motefuse.train(simulate("water", rows=3000), "event", model="logistic")
        >>> training.bundle.network.model
        'logistic'
        >>> training.bundle.save("site.mfb")
    """
    from motefuse_trainer.training import check_options, train_on, train_without_logs

    wanted = TrainingOptions(**training_options)
    wanted = replace(wanted, alarms=tuple(wanted.alarms))
    check_options(wanted)
    period_seconds = options.period_seconds if period_seconds is None else period_seconds
    given = _given_site(site, period_seconds)
    options = _with(options, label, ignore, period_seconds)
    if not _listed(logs):
        return train_without_logs(given, wanted, on_note)
    on_note, notes = keeping(on_note)
    read = _read_to_fit(logs, options, given, on_note)
    if site is None and (recorded := _recorded_site(read)):
        given = _given_site(recorded, period_seconds)
    channels = with_earlier_names(given.channels, (log.site for log in read if log.site))
    given = msgspec.structs.replace(given, channels=channels)
    training = train_on(read, given, wanted, on_note, progress)
    origin = origin_of(_listed(logs), read, options, training.bundle)
    return replace(training, bundle=training.bundle.with_origin(origin), notes=tuple(notes))


def retrain(
    bundle: Bundle | AnyPath,
    logs: Sources = (),
    *,
    site: Site | AnyPath | None = None,
    on_note: OnMessage = log_warning,
    progress: OnMessage = discard,
) -> "Retraining":
    """Fit a bundle again to its own logs and new ones, and compare the two on held-out data.

    The result has a `comparison`, and the new `bundle`, which is None if there was no new data.

    Args:
        bundle: A `Bundle`, or the path of one. Its own logs are looked for beside it, and at their recorded
            paths.
        logs: The new logs or recordings. Include any dataframe that the bundle was trained on.
        site: A `Site` or a site file. By default it is the bundle's, with any change that the recordings
            show to have been applied since.
        on_note: Called with each note about the logs. By default, notes go to the `motefuse` logger.
        progress: Called with each line of progress. By default, they are discarded.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> log = simulate("water", rows=4500)
        >>> bundle = motefuse.train(log.head(3000), "event", model="logistic").bundle
        >>> motefuse.retrain(bundle, log).comparison.verdict
        'too few events'
    """
    from motefuse_trainer.retraining.refit import retrain_bundle

    loaded, folder = _bundle(bundle), Path() if isinstance(bundle, Bundle) else Path(bundle).parent
    given = None if site is None else _given_site(site, loaded.network.site.period_seconds)
    return retrain_bundle(loaded, folder, _listed(logs), given, on_note, progress)


def evaluate(
    bundle: Bundle | AnyPath,
    logs: Sources,
    label: str | None = None,
    *,
    report: AnyPath | None = None,
    options: LogOptions = _PLAIN,
    on_note: OnMessage = log_warning,
) -> Evaluation:
    """Score a bundle on labelled logs: MCC, F1, events caught, delay, false alarms and messages.

    Args:
        bundle: A `Bundle`, or the path of one.
        logs: A path or a pandas or polars dataframe, or a list of them. Each is a separate recording.
        label: The column that marks events. It is short for the same field of `options`.
        report: The path of an HTML report to write.
        options: How to read the logs.
        on_note: Called with each note about the logs. By default, notes go to the `motefuse` logger.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> bundle = motefuse.train(simulate("water", rows=3000), "event", model="logistic").bundle
        >>> motefuse.evaluate(bundle, simulate("water", rows=4500, seed=1), "event").events
        3
    """
    loaded = _bundle(bundle)
    on_note, notes = keeping(on_note)
    options = _with(options, label, period_seconds=_row_period(loaded))
    read = split_excerpts(_read_to_replay(logs, options, loaded, on_note))
    read = [log for log in read if log.labels] or read
    _check_period(read, loaded.network.site, on_note)
    if any(log.labels is None for log in read):
        raise MotefuseError("There is nothing to score against. Mark the events with --label or --events.")
    labelled = [LabelledLog.of(log, loaded.network) for log in read]
    results = explained_replays(loaded.network, labelled, for_report=report is not None)
    trained_on = was_trained_on(loaded.origin, _listed(logs), read)
    evaluation = evaluate_replays(loaded.network, labelled, results, trained_on)
    if report is not None:
        from motefuse_trainer.report.page import write_report
        from motefuse_trainer.report.traces import Decided

        decided = list(map(Decided.of, results))
        del results  # which take three times the memory
        write_report(Path(report), loaded, labelled, decided, evaluation, notes)
    return evaluation


def predict(
    bundle: Bundle | AnyPath,
    log: Sources,
    *,
    runtime: Literal["native", "onnx"] = "native",
    options: LogOptions = _PLAIN,
    on_note: OnMessage = log_warning,
) -> pl.DataFrame:
    """Return a polars dataframe with the bundle's decision at each distinct time in a log.

    If `options.split_by` splits the log, a last column, `recording`, says which one each row is from.

    Args:
        bundle: A `Bundle`, or the path of one.
        log: A path or a pandas or polars dataframe, or a list of them to merge into one recording.
        runtime: "native" runs the head's own kernel, and "onnx" runs the bundle's graph.
        options: How to read the logs.
        on_note: Called with each note about the logs. By default, notes go to the `motefuse` logger.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> bundle = motefuse.train(simulate("water", rows=3000), "event", model="logistic").bundle
        >>> motefuse.predict(bundle, simulate("water", rows=100)).columns
        ['time', 'decision', 'probability', 'messages', 'because']
    """
    loaded = _bundle(bundle)
    network = loaded.network.on_runtime(runtime)
    options = _with(options, None, period_seconds=_row_period(loaded))
    logs = _read_to_replay(log, options, loaded, on_note)
    if options.split_by:
        _check_period(logs, network.site, on_note)
        decisions = [predict_on_log(network, one).with_columns(recording=pl.lit(one.name)) for one in logs]
        return pl.concat(decisions, how="diagonal_relaxed")
    read = _only_recording(logs, options)
    _check_period([read], network.site, on_note)
    return predict_on_log(network, read)


def inspect(
    log: Sources, label: str | None = None, *, ignore: Sequence[str] = (), options: LogOptions = _PLAIN
) -> LogSummary:
    """Summarise a log's times, channels and labels, with notes on everything that was left out.

    Args:
        log: A path or a pandas or polars dataframe, or a list of them to merge into one recording.
        label: The column that marks events. It is short for the same field of `options`.
        ignore: Columns to leave out, in addition to those in `options`.
        options: How to read the logs.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> summary = motefuse.inspect(simulate("water", rows=100), "event")
        >>> summary.rows, summary.period_seconds
        (100, 60.0)
    """
    options = _with(options, label, ignore)
    if options.split_by:
        read = _read(log, options, (), discard)[0]
        read = replace(read, notes=(*read.notes, f"This shows only the first recording, {read.name}."))
    else:
        read = read_recording(log, options, (), discard)
    return summarise(replace(read, notes=(*read.notes, *leak_notes([read]))))


def init(
    logs: Sources,
    label: str | None = None,
    *,
    ignore: Sequence[str] = (),
    period_seconds: float | None = None,
    options: LogOptions = _PLAIN,
    on_note: OnMessage = log_warning,
) -> Site:
    """Return the site that `train` would infer from these logs.

    Args:
        logs: A path or a pandas or polars dataframe, or a list of them. Each is a separate recording.
        label: The column that marks events. It is short for the same field of `options`.
        ignore: Columns to leave out, in addition to those in `options`.
        period_seconds: The time between ticks. By default it is the site's, or else the logs'.
        options: How to read the logs.
        on_note: Called with each note about the logs. By default, notes go to the `motefuse` logger.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> list(motefuse.init(simulate("fire", rows=1000), "event").channels)
        ['temperature', 'smoke', 'CO']
    """
    period_seconds = options.period_seconds if period_seconds is None else period_seconds
    read = _read_to_fit(logs, _with(options, label, ignore, period_seconds), Site(), on_note)
    return infer_site(read, _given_site(_recorded_site(read), period_seconds), on_note)


def export(bundle: Bundle | AnyPath, folder: AnyPath) -> None:
    """Write a bundle's `model.onnx` and `tables.json`, after checking the graph against the kernel.

    Args:
        bundle: A `Bundle`, or the path of one.
        folder: Where to write the two files. It is created if necessary.

    Example:
        >>> import os
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> bundle = motefuse.train(simulate("water", rows=3000), "event", model="logistic").bundle
        >>> motefuse.export(bundle, "exported")
        >>> sorted(os.listdir("exported"))
        ['model.onnx', 'tables.json']
    """
    from motefuse_trainer.exporting.bundling import export_files

    if not isinstance(bundle, Bundle) and is_recording(Path(bundle)):
        raise MotefuseError(f"{bundle} has recordings, and not a bundle. Use export_recordings.")
    export_files(_bundle(bundle), Path(folder))


def export_recordings(
    recordings: AnyPath,
    output: AnyPath,
    *,
    cluster: str | None = None,
    timezone: str = "UTC",
    on_note: OnMessage = log_warning,
) -> None:
    """Write a head's recordings as a table: the time, each channel's readings, the decision and the label.

    Args:
        recordings: The path of a file from `motefuse fetch`.
        output: The path to write, which ends in .csv or .parquet.
        cluster: The cluster to export, if the file has several.
        timezone: The zone in which to write times, such as "Europe/Berlin".
        on_note: Called with each note about the file. By default, notes go to the `motefuse` logger.

    Example:
        >>> import motefuse_trainer as motefuse
        >>> import polars as pl
        >>> from pathlib import Path
        >>> from motefuse.recordings import ADD, Batch, opened, pack
        >>> with opened(Path("recordings.db")) as file, file:  # in place of `motefuse fetch`
        ...     _ = file.execute(ADD, pack("main", Batch(0, 1, {"pH": ([0, 1], [7.1, 7.3])})))
        >>> motefuse.export_recordings("recordings.db", "readings.parquet")
        >>> pl.read_parquet("readings.parquet").columns
        ['time', 'pH', 'decision', 'label']
    """
    from motefuse_trainer.exporting.recordings import export_table

    check_zone(timezone)
    export_table(Path(recordings), Path(output), cluster, timezone, on_note)


def bundle_onnx(
    model: AnyPath,
    logs: Sources,
    label: str,
    *,
    steps: Mapping[str, float] | None = None,
    site: Site | AnyPath | None = None,
    alarms: Sequence[str] = (),
    options: LogOptions = _PLAIN,
    on_note: OnMessage = log_warning,
) -> Bundle:
    """Make a bundle from an ONNX model of your own. The logs give its channels, classes and checks.

    Args:
        model: The path of the ONNX file. docs/formats.md lists its inputs and outputs.
        logs: A path or a pandas or polars dataframe, or a list of them. Each is a separate recording.
        label: The column that marks events. It is short for the same field of `options`.
        steps: How far each channel must move, in its own unit, before a node sends it. The default is 0.
        site: A `Site`, or the path of a site file. By default, each column gets a node of its own.
        alarms: The classes that raise an alarm. By default, all do except those like 0 or `normal`.
        options: How to read the logs.
        on_note: Called with each note about the logs. By default, notes go to the `motefuse` logger.

    Example:
        >>> import onnx.parser
        >>> import motefuse_trainer as motefuse
        >>> from motefuse_trainer.research import simulate
        >>> graph = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     smoke (float[N, 3] values) => (float[N, 2] probabilities)
        ...     <float[3, 2] weights = {0, 0, 0, 1, 0, 0}, float[2] bias = {0, -30}>
        ...     {
        ...         scores = Gemm(values, weights, bias)
        ...         probabilities = Softmax(scores)
        ...     }''')
        >>> onnx.save(graph, "smoke.onnx")
        >>> log = simulate("fire", rows=1000)
        >>> motefuse.bundle_onnx("smoke.onnx", log, "event", steps={"smoke": 2}).network.classes.names
        ('none', 'smouldering')
    """
    from motefuse_trainer.dataset.classes import find_classes
    from motefuse_trainer.dataset.dataset import Dataset
    from motefuse_trainer.exporting.custom_onnx import bundle_graph

    given = _given_site(site, None)
    read = _read(logs, _with(options, label), given.measured_channels(), on_note)
    complete = infer_site(read, given, find_kinds=False)  # the model was made for the readings as they are
    return bundle_graph(
        Path(model), Dataset.of(read, complete, find_classes(read, alarms, given)), steps or {}
    )


def read_recording(
    log: Sources, options: LogOptions, wanted: Collection[str], on_note: OnMessage, keep_cells: bool = False
) -> Log:
    return _only_recording(read_logs(_listed(log), options, wanted, on_note, keep_cells), options)


def _only_recording(logs: Sequence[Log], options: LogOptions) -> Log:
    first, *others = logs
    if others and options.split_by:
        raise MotefuseError(
            "This takes one recording, and --split-by makes several. Save one in its own file."
        )
    if others:
        remedy = "pick a cluster with --from-cluster" if first.site else "add --merge to join them on time"
        raise MotefuseError(f"These logs are separate recordings. Give one, or {remedy}.")
    return first


def _listed(logs: Any) -> Sequence[Any]:
    return logs if isinstance(logs, list | tuple) else [logs]


def _read_to_fit(logs: Sources, options: LogOptions, site: Site, on_note: OnMessage) -> list[Log]:
    channels = site.measured_channels()
    read = read_logs(_listed(logs), options, channels, on_note, optional=channels)
    if not channels and (recorded := _recorded_site(read)):
        read = [follow_renames(log, recorded.channels) for log in read]
        channels = recorded.measured_channels()
    channels = with_earlier_names(channels, (log.site for log in read if log.site))
    check_missing_channels(
        read, channels or {name: Channel() for log in read for name in log.channels}, on_note
    )
    for note in leak_notes(read):
        on_note(note)
    if not any(log.labels for log in read):
        return split_excerpts(drop_label_columns(read, site, on_note))
    # Beside labelled logs, recordings with no marks are not reviewed.
    unreviewed = (Labels((), np.full(len(log.times), UNLABELLED, np.int32)) for log in read)
    return split_excerpts(
        [replace(log, labels=log.labels or none) for log, none in zip(read, unreviewed, strict=True)]
    )


def _recorded_site(logs: Sequence[Log]) -> Site | None:
    """The site of a head's recordings, unless other logs beside them have the same channels and need none."""
    recorded = next((log for log in logs if log.site), logs[0])
    if recorded is logs[0] or not recorded.site:
        return recorded.site
    site = recorded.site
    is_unchanged = not site.renames() and all(log.channels.keys() == recorded.channels.keys() for log in logs)
    return None if is_unchanged else site


def _read_to_replay(logs: Sources, options: LogOptions, bundle: Bundle, on_note: OnMessage) -> list[Log]:
    """A log must have each of the bundle's channels, unless it is from before that was added."""
    channels, added = bundle.network.site.measured_channels(), added_channels(bundle)
    read = read_logs(_listed(logs), options, channels, on_note, optional=added)
    for log, (name, since) in product(read, added.items()):
        if not log.has(name):
            if log.dated and log.times[0] >= since:
                raise MotefuseError(
                    f"{log.name} has no channel {name!r}. {suggest(name, [*log.unread, *log.channels])}"
                )
            on_note(f"{log.name} has no channel {name!r}, so the decisions are made without it.")
    return read


def _read(logs: Sources, options: LogOptions, wanted: Collection[str], on_note: OnMessage) -> list[Log]:
    return read_logs(_listed(logs), options, wanted, on_note)


def _check_period(logs: Sequence[Log], site: Site, on_note: OnMessage) -> None:
    for log in () if any(one.on_change for one in site.channels.values()) else logs:
        period = shortest_period([log], site.measured_channels())
        if period and not 1 / 3 < period / site.period_seconds < 3:
            on_note(
                f"{log.name} has a row every {period:g} s, and the bundle ticks every "
                f"{site.period_seconds:g} s. Readings between ticks are not seen, and long gaps are outages, "
                "which no score counts."
            )


def _with(
    options: LogOptions, label: str | None, ignore: Sequence[str] = (), period_seconds: float | None = None
) -> LogOptions:
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    return replace(
        options,
        label=label or options.label,
        ignore=options.ignore + ignored,
        period_seconds=options.period_seconds or period_seconds,
    )


def _row_period(bundle: Bundle) -> float | None:
    """The time between rows, if the bundle was trained on logs with no times."""
    period_seconds: float | None = bundle.origin.options.get("period_seconds")
    return period_seconds


def _given_site(site: Site | AnyPath | None, period_seconds: float | None) -> Site:
    given = site if isinstance(site, Site) else Site() if site is None else load_site(Path(site))
    fields = msgspec.to_builtins(given) | (
        {} if period_seconds is None else {"period_seconds": period_seconds}
    )
    try:
        return msgspec.convert(fields, Site)
    except msgspec.ValidationError as error:
        raise MotefuseError(f"The site is not valid: {str(error).replace('$.', '')}.") from error


def _bundle(bundle: Bundle | AnyPath) -> Bundle:
    return bundle if isinstance(bundle, Bundle) else Bundle.load(bundle)
