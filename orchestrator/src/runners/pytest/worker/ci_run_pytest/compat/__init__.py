"""Support for particular third-party plugins. No module here imports the plugin that it supports."""
