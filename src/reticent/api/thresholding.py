"""`threshold`: a copy of a published model that decides at another probability. It spends nothing."""

import os
from dataclasses import replace
from pathlib import Path

from reticent.atomic import require_writable
from reticent.errors import InputError
from reticent.models.student import Student
from reticent.options.option import takes
from reticent.options.using import ThresholdOptions
from reticent.store.folder import load_student, save
from reticent.store.manifest import folder_checksum


@takes(ThresholdOptions)
def threshold(options: ThresholdOptions) -> Student:
    """Copy a model with a new threshold, which `predict`, reasons, exports, the service and later runs all use.

    >>> flagging = reticent.threshold("model", 0.2)
    >>> flagging.decisions()[0].threshold
    0.2
    """
    if options.out is not None:
        require_writable(Path(options.out))
    student = load_student(options.model, "be given a threshold", trust=options.trust)
    student = student.deciding(options.threshold, options.positive)
    if not 0 < options.threshold < 1:
        raise InputError(f"A stored threshold must lie strictly between 0 and 1, not {options.threshold}.")
    if isinstance(options.model, str | os.PathLike):
        student = replace(student, copied_from=(*student.copied_from, folder_checksum(Path(options.model))))
    if options.out is not None:
        save(student, options.out)
    return student
