"""Every fuzz target, by name."""

from tests.faults.fuzzing import core, files, foreign

TARGETS = core.TARGETS | foreign.TARGETS | files.TARGETS
