"""What a run spends its budget on, and the least and the most share of μ² that each purpose may take.

Most steps ask for the share that makes their noise small beside the number of people, within these limits. So a large
table spends the least, and a small one the most. A step that looks again pays again. Learning takes whatever is left.
"""

from enum import StrEnum


class Stage(StrEnum):
    """In words for a reader who is not a specialist."""

    COUNT = "Counting the people, roughly"
    NAMES = "Finding the columns' names"
    WEIGHTS = "Finding a limit for the weights"
    CLASSES = "Finding the outcomes, and how common they are"
    RANGE = "Finding the outcome's range, and how it is spread"
    COLUMNS = "Finding what the columns hold"
    LEARNING = "Learning to predict"
    CALIBRATION = "Making the predictions realistic"
    ESTIMATE = "Estimating the accuracy"
    ANSWERS = "Answering queries"


class Purpose(str):
    """Its text is what a receipt stores. Limits of 0 and 1 mean that it takes a part of what other steps leave."""

    stage: Stage
    least: float
    most: float

    def of(self, subject: str) -> str:
        """The text for one column or target."""
        return f"{self} {subject}"


PURPOSES: dict[str, Purpose] = {}


def _purpose(text: str, stage: Stage, least: float = 0, most: float = 1) -> Purpose:
    purpose = PURPOSES[text] = Purpose(text)
    purpose.stage, purpose.least, purpose.most = stage, least, most
    return purpose


def purpose_of(stored: str) -> Purpose | None:
    """The purpose that a receipt's text stands for, with or without a subject."""
    return PURPOSES.get(max((text for text in PURPOSES if f"{stored} ".startswith(f"{text} ")), key=len, default=""))


COUNT = _purpose("count of units", Stage.COUNT, 0.003, 0.02)
ROWS_EACH = _purpose("count of units by their rows", Stage.COUNT, 0.002, 0.03)
ROW_WIDTH = _purpose("width of the rows", Stage.NAMES, 0.003, 0.003)
COLUMN_NAMES = _purpose("column names", Stage.NAMES, 0.002, 0.15)
WEIGHT_LIMIT = _purpose("weights", Stage.WEIGHTS, 0.003, 0.05)

CLASS_LIST = _purpose("class list of", Stage.CLASSES, 0.03, 0.22)
CLASS_COUNTS = _purpose("class counts of", Stage.CLASSES, 0.01, 0.01)
CLASS_WEIGHTS = _purpose("class weights of", Stage.CLASSES, 0.02, 0.02)
DISTINCT_LABELS = _purpose("distinct labels of", Stage.CLASSES)
TARGET_RANGE = _purpose("range of", Stage.RANGE, 0.001, 0.02)
EVENTS = _purpose("events in", Stage.RANGE, 0.001, 0.05)
SURVIVAL_CURVE = _purpose("survival curve", Stage.RANGE, 0.02, 0.06)

TYPES = _purpose("column types and scales", Stage.COLUMNS, 0.02, 0.08)
DISTINCT_VALUES = _purpose("distinct values", Stage.COLUMNS, 0.001, 0.02)
ROW_NUMBERING = _purpose("runs of numbers", Stage.COLUMNS, 0.001, 0.02)
CODES = _purpose("lists of codes", Stage.COLUMNS, 0.0005, 0.01)
UNITS_OF_MEASURE = _purpose("units of measure", Stage.COLUMNS, 0.002, 0.02)
CATEGORIES = _purpose("categories", Stage.COLUMNS, 0.02, 0.3)
FREQUENCIES = _purpose("category frequencies", Stage.COLUMNS, 0.002, 0.02)
RANGES = _purpose("ranges", Stage.COLUMNS, 0.002, 0.05)
CLASS_MEANS = _purpose("class means", Stage.COLUMNS, 0.025, 0.025)
COVARIANCE = _purpose("covariance", Stage.COLUMNS, 0.025, 0.025)
CENTRES = _purpose("centre of", Stage.COLUMNS, 0.03, 0.03)
LIKENESS = _purpose("likeness of the public rows", Stage.COLUMNS, 0.001, 0.008)
LEVELS = _purpose("people at each level", Stage.COLUMNS, 0.005, 0.03)
SPECIAL_CODES = _purpose("special codes", Stage.COLUMNS, 0.002, 0.03)
CHANGES = _purpose("changes in the columns", Stage.COLUMNS, 0.005, 0.2)
NEW_CATEGORIES = _purpose("new categories", Stage.COLUMNS, 0.005, 0.03)
COMMON_NUMBERS = _purpose("common numbers", Stage.COLUMNS, 0.02, 0.05)
STYLES = _purpose("styles of writing", Stage.COLUMNS, 0.002, 0.01)
HISTOGRAMS = _purpose("histograms", Stage.COLUMNS)
MEANS = _purpose("means", Stage.COLUMNS)
PAIR_CHOICE = _purpose("choice of pairs", Stage.COLUMNS)
PAIRS = _purpose("counts of pairs", Stage.COLUMNS)

GRADIENTS = _purpose("gradients", Stage.LEARNING)
INTERACTIONS = _purpose("test for interactions", Stage.LEARNING)
TRAINING_ERROR = _purpose("training error", Stage.LEARNING)
TERM_CHOICE = _purpose("choice of terms", Stage.LEARNING)
TERM_SPREAD = _purpose("spread of the terms", Stage.LEARNING)
CURVATURE = _purpose("curvature", Stage.LEARNING)
SCORE_VARIANCE = _purpose("variance of the gradients", Stage.LEARNING)
VOTES = _purpose("votes", Stage.LEARNING)
TEACHERS = _purpose("teachers'", Stage.LEARNING)
CALIBRATION = _purpose("calibration", Stage.CALIBRATION)
RISK_SPREAD = _purpose("spread of the risks", Stage.CALIBRATION, 0.0005, 0.004)
INTERVALS = _purpose("intervals for", Stage.CALIBRATION)
ACCURACY = _purpose("accuracy on", Stage.ESTIMATE)
EVALUATION = _purpose("evaluation:", Stage.ESTIMATE)
ANSWERS = _purpose("answers", Stage.ANSWERS)
