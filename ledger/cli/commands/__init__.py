"""One module for each command, named after it, whose `command` the CLI finds by itself."""
