"""A patch check's directory, ready to be reported."""

from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.patch.document import document
from fabdiff.report.document import Document


class PatchCheck(Comparison):
    def document(self) -> Document:
        if not (patch := self.result.patch):
            return super().document()
        return document(self.run, self.result, patch)
