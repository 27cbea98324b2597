"""Runs fuzz targets under atheris. `scripts/fuzz` starts it.

Targets that are named together share one run: an input's first byte chooses among them.
"""

import os
import sys
import time
import traceback
from collections import Counter
from hashlib import sha256
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import atheris
import click

with atheris.instrument_imports(include=["ledger", "projections"]):
    from tests.faults.fuzzing.targets import TARGETS
from tests.faults.fuzzing.mutating import mutate_document

MAX_INPUT_BYTES = 32_768
HANG_S = 20


class Run:
    def __init__(self, names, seconds, found):
        self.names, self.found = names, found
        self.seeds = {name: TARGETS[name].seeds() for name in names}
        self.executions, self.accepted, self.cpu_s, self.failures = Counter(), Counter(), Counter(), set()
        self.corpus = TemporaryDirectory()
        for index, name in enumerate(names):
            for number, seed in enumerate(self.seeds[name]):
                Path(self.corpus.name, f"{name}-{number}").write_bytes(bytes([index]) + seed)
        # Counted in CPU time, so that a busy machine makes the run longer and not shallower.
        self.deadline = time.process_time() + seconds

    def name_for(self, data):
        return self.names[data[0] % len(self.names) if data else 0]

    def mutate(self, data, max_size, seed):
        random, name = Random(seed), self.name_for(data)
        # The corpus leans to the larger parsers. This keeps the smaller ones from starving.
        if random.random() < 0.2:
            name = min(self.names, key=self.cpu_s.__getitem__)
            data = data if name == self.name_for(data) else b"_" + random.choice(self.seeds[name])

        def mutate_bytes(part):
            return atheris.Mutate(part, min(max_size, 2 * len(part) + 16))

        form, body = TARGETS[name].form, data[1:]
        changed = form and random.random() < 0.8 and mutate_document(body, form, random, mutate_bytes, self.seeds[name])
        return (bytes([self.names.index(name)]) + (changed or mutate_bytes(body)))[:max_size]

    def execute(self, data):
        if time.process_time() > self.deadline:
            self.finish()
        name, started = self.name_for(data), time.process_time()
        try:
            self.accepted[name] += bool(TARGETS[name].check(data[1:]))
        except Exception as error:
            self.keep(name, data[1:], error)
        self.executions[name] += 1
        self.cpu_s[name] += time.process_time() - started

    def finish(self):
        """Ends the process from here, because libFuzzer never returns."""
        for name in self.names:
            counts = f"{self.executions[name]:,} executions, {self.accepted[name]:,} accepted"
            print(f"{name}: {counts}, {self.cpu_s[name]:.0f} s of CPU in the target")
        print(f"{len(self.failures)} failures, in {time.process_time():.0f} s of CPU in all", flush=True)
        self.corpus.cleanup()
        os._exit(bool(self.failures))

    def keep(self, name, data, error):
        """Saves the first input that fails in each place, and carries on."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if (place := (name, type(error), frame.filename, frame.lineno)) not in self.failures:
            self.failures.add(place)
            path = self.found / f"{name}-{sha256(data).hexdigest()[:8]}"
            path.write_bytes(data)
            print(f"FAILED: {path}", *traceback.format_exception(error, limit=-4), sep="\n", flush=True)


@click.command(epilog=f"Targets: {', '.join(TARGETS)}.")
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(TARGETS)), metavar="TARGET...")
@click.option("--seconds", default=600, show_default=True, help="Of CPU time.")
@click.option("--found", default="fuzz-found", show_default=True, type=Path, help="The folder for inputs that fail.")
def main(names, seconds, found):
    """Fuzz parsers for crashes and hangs."""
    found.mkdir(exist_ok=True)
    run = Run(names, seconds, found)
    options = [f"-max_len={MAX_INPUT_BYTES}", f"-timeout={HANG_S}", f"-artifact_prefix={found}/", "-verbosity=0"]
    atheris.Setup([sys.argv[0], run.corpus.name, *options], run.execute, custom_mutator=run.mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(prog_name="scripts/fuzz")
