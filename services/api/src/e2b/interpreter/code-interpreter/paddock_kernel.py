"""Loaded into each kernel. It gives a cell its variables and its own randomness, and adds E2B's result formats."""

import json
import os
import random
import socket
import sys

from IPython.core.formatters import BaseFormatter, JSONFormatter


class Cells:
    def __init__(self, shell):
        self.shell = shell
        self.sandbox = None
        self.replaced = {}

    def before(self, _):
        given = self.shell.kernel.get_parent().get("metadata", {}).get("paddock")
        if given is None:
            return
        # A create and a fork copy this process, and the copy has a new host name. A resume keeps the name.
        if self.sandbox != socket.gethostname():
            self.sandbox = socket.gethostname()
            random.seed()
            if "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed()
            os.environ.update(given["sandbox_env"])
        self.replaced = {name: os.environ.get(name) for name in given["cell_env"]}
        os.environ.update(given["cell_env"])

    def after(self, _):
        while self.replaced:
            name, value = self.replaced.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class PlainJsonFormatter(JSONFormatter):
    def __call__(self, value):
        if type(value) not in (dict, list):
            return super().__call__(value)
        try:
            return json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError, RecursionError):
            return None


class FrameFormatter(BaseFormatter):
    def __call__(self, value):
        pandas = sys.modules.get("pandas")
        if not pandas or not isinstance(value, pandas.DataFrame):
            return None
        try:
            rows = json.loads(value.to_json(orient="values", date_format="iso", double_precision=15, default_handler=str))
        except (ValueError, OverflowError):
            return None
        return {str(name): [row[at] for row in rows] for at, name in enumerate(value.columns)}


def load_ipython_extension(shell):
    cells = Cells(shell)
    shell.events.register("pre_run_cell", cells.before)
    shell.events.register("post_run_cell", cells.after)
    display = shell.display_formatter
    display.formatters["application/json"] = PlainJsonFormatter(parent=display)
    display.formatters["e2b/data"] = FrameFormatter(parent=display)
    display.active_types = display.format_types
