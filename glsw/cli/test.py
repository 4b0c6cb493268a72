"""`glsw test`: the thesis benchmark."""

import argparse
import logging
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from glsw.benchmark.settings import ARGUMENTS, Settings, described
from glsw.cli.arguments import Commands, add_device_options, add_quiet
from glsw.host.io.progress import Progress
from glsw.options import DeviceOptions

if TYPE_CHECKING:
    from glsw.benchmark.grid import Grid
    from glsw.benchmark.measuring import Series
    from glsw.host.scoring import Scoring

_log = logging.getLogger("glsw")

_EXAMPLES = """examples:
  glsw test ref=255 comp=255
  glsw test ref=255 comp=255 fp=all csv=speeds.csv plot=speeds.png
  glsw -t ref=255 comp=255 s=32 n=768 nortt constN"""


def register(commands: Commands) -> None:
    summary = "measure cell updates per second (CUPS) over a grid of sequence lengths"
    parser = commands.add_parser(
        "test",
        help=summary,
        description=f"{summary}\n\narguments:\n{described(ARGUMENTS)}",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    parser.foreign_options = {
        **{
            n: f"Write {n}{w.value and '='}{w.value}, with no dash"
            for w in ARGUMENTS
            for n in w.names
        },
        **dict.fromkeys(("o", "output"), "Write r=FILE"),
        "kernel": "Write fp=NAME",
        "matrix": "Write blosum=NAME",
    }
    parser.add_argument("words", nargs="*", metavar="ARGUMENT", help="any of those above")
    add_quiet(parser)
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = Settings.of(arguments.words)
    options = DeviceOptions(arguments.device, frame_budget=arguments.frame_budget)

    from glsw.benchmark import pictures, tables
    from glsw.host.io.output import check_outputs, write_each, write_text
    from glsw.host.scoring import Scoring
    from glsw.reports.plot import check_plot, save_figure

    if settings.plot:
        check_plot(settings.plot)
    shaders = [str(kernel) for kernel in settings.kernels if isinstance(kernel, Path)]
    outputs = [name for name in (settings.results, settings.csv, settings.plot) if name]
    check_outputs((settings.matrix, *shaders), outputs)
    scoring = Scoring(settings.matrix)
    grid, results = _measure(settings, scoring, options)
    report = shlex.join(["-t", *arguments.words]), str(scoring), grid, results
    csv, plot = settings.csv, settings.plot
    write_each(
        lambda: write_text(settings.results, lambda file: tables.write_results(file, *report)),
        partial(write_text, csv, lambda file: tables.write_csv(file, results)) if csv else None,
        partial(save_figure, lambda: pictures.draw(grid, results), plot) if plot else None,
    )
    if not {"-", "/dev/stdout"} & set(outputs):
        print(tables.summary(results), flush=True)
    checked = sum(each.checked for series in results for each in series.measurements)
    _log.info("%s of the scores checked on the CPU; wrote %s", f"{checked:,}", ", ".join(outputs))


def _measure(
    settings: Settings, scoring: "Scoring", options: DeviceOptions
) -> tuple["Grid", list["Series"]]:
    from glsw.benchmark.grid import Workloads, plan_grid
    from glsw.benchmark.kernels import open_kernels
    from glsw.benchmark.measuring import Series, measure
    from glsw.host.scoring.profiles import Costs
    from glsw.reports.figures import counted

    workloads, costs = Workloads(scoring.alphabet, settings.random), Costs.of(scoring)
    with open_kernels(
        settings.kernels, costs, options, settings.render_to_texture
    ) as timed_kernels:
        runs = settings.iterations + 1
        grid = plan_grid(settings, min(each.affordable_cells for each in timed_kernels) / runs)
        results = []
        for timed in timed_kernels:
            series = Series(timed.name, timed.engine.device_name, [])
            size = f"{counted(len(grid), 'scenario')}, n up to {grid.counts[-1]:,}"
            _log.info(
                "%s on %s: %s, %s cells", series.kernel, series.device, size, f"{grid.cells:,}"
            )
            with Progress(grid.cells) as progress:
                done = 0
                for measurement in measure(timed, grid, workloads, settings.iterations):
                    series.measurements.append(measurement)
                    done += measurement.scenario.cells
                    progress.show(done)
            results.append(series)
    return grid, results
