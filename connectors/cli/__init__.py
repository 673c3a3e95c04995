"""The `stream-elm` command line, one module a command."""
