"""Help that lists commands and options in groups, the ones that a newcomer needs first."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

COMMANDS = {
    "Look at a table": "describe synthesize drift",
    "Make a private model": "train evaluate threshold pool",
    "Use a model": "predict explain report export serve",
    "Before you spend": "init plan",
    "Keep a model secret": "teach guard certify audit audit-privacy",
    "The ledger": "budget keys backup-ledger move-ledger prune-ledger",
}
_MAIN = "Options"
_OPTIONS = {
    "Whose privacy, and who pays": "unit dataset delta ledger rows_each",
    "What to predict": "task event event_value entry competing exposure classes positive threshold class_weight weight",
    "What to learn from": "features exclude schema profile public text_model extractor graph",
    "The model": "model increasing decreasing start_from method",
    "Teachers' votes": "teacher teachers labels rule",
    "Reading rows": "table format encoding separator columns skip_rows header sheet decimal dates",
    "Running it": "jobs scheduler trust as_json log_private insecure_seed help",
}
_MOST_IN_ONE_LIST = 15


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return " ".join(COMMANDS.values()).split()

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(120)) for name in names.split()])


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        if len(parameters := self.get_params(ctx)) <= _MOST_IN_ONE_LIST:
            return super().format_options(ctx, formatter)
        records = defaultdict(list)
        for parameter in parameters:
            heading = next((heading for heading, names in _OPTIONS.items() if parameter.name in names.split()), _MAIN)
            if record := parameter.get_help_record(ctx):
                records["Arguments" if parameter.param_type_name == "argument" else heading].append(record)
        for heading in filter(records.get, ["Arguments", _MAIN, *_OPTIONS]):
            with formatter.section(heading):
                formatter.write_dl(records[heading])
