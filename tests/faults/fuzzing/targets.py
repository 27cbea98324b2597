"""Every fuzz target, by name."""

from tests.faults.fuzzing import core, files, foreign, options

TARGETS = core.TARGETS | foreign.TARGETS | files.TARGETS | options.TARGETS
