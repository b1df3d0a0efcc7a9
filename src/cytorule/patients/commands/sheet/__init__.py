"""The command `patients sheet`."""

from cytorule.patients.commands.sheet.result import SheetDraft as SheetDraft  # TRANSITIONAL
