"""The private core: the only code that sees private rows, or anything computed from them without noise.

Other packages import from here, and never from a module below. They give functions of one row, and get noisy values.
"""

from reticent.privacy.buckets import BUCKETS
from reticent.privacy.dataset import PrivateDataset, PrivateFile, RowFunction
from reticent.privacy.gradients import LOGITS, Examples, GradientSum, Loss
from reticent.privacy.rules import ABSTAIN, GaussianVote, Rule, SparseVector, StableVote, Verdict, vote_sensitivity
from reticent.privacy.teachers.kept import STORED_TYPES, SecretTeachers
from reticent.privacy.teachers.summed import TeacherSum
from reticent.privacy.teachers.votes import PublicVote, Unrecorded, VoteCounts
