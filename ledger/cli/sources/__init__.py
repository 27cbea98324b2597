"""One module for each source, with its `import_command`, `serve_options` and `make_follower`."""
