"""What a robustness audit found. It derives from the secret model, and is for the operator only."""

from dataclasses import dataclass, field
from typing import Any

from reticent.audit.game import Standing

OPERATOR_ONLY = "For the operator only: these results derive from the secret model and from exact rows."
DEFENDED, ABSTENTION_ONLY, UNDEFENDED = "defended", "abstention only", "undefended"


@dataclass
class RobustnessFindings:
    rows: int
    unlabelled: int = 0
    already_wrong: int = 0
    attacked: int = 0
    no_response: float = 0.0  # on clean rows
    reach: str = ""
    truth: str = ""
    curves: dict[str, dict[str, list[Standing]]] = field(default_factory=dict)  # by attack, and then by defence
    stopped: str = ""  # why it ended early, if it did

    def standing(self, attack: str, defence: str) -> Standing:
        """At the attack's last checkpoint. A model with no defence stands as it does undefended."""
        by_defence = self.curves[attack]
        return by_defence.get(defence, by_defence[UNDEFENDED])[-1]

    @property
    def verdict(self) -> str:
        if not self.curves:
            return self.stopped
        best = {
            defence: max((self.standing(attack, defence) for attack in self.curves), key=lambda standing: standing.rate)
            for defence in (DEFENDED, ABSTENTION_ONLY)
        }
        defended, plain = best[DEFENDED], best[ABSTENTION_ONLY]
        if not any(DEFENDED in by_defence for by_defence in self.curves.values()):
            return f"This model has no defence, and the best attack wins on {defended.rate:.0%} of the rows."
        figures = f"{defended.rate:.0%} of the rows as deployed, and {plain.rate:.0%} with a plain cut-off on the score"
        if defended.interval[1] < plain.interval[0]:
            return f"The defence helps at this number of queries: the best attack wins on {figures}."
        return f"The defence does not measurably help against the best attack, which wins on {figures}."

    def as_json(self) -> dict[str, Any]:
        counts = {key: value for key, value in vars(self).items() if key != "curves"}
        attacks = [
            {
                "name": name,
                "queries": self.standing(name, DEFENDED).queries,
                "success_rate": self.standing(name, DEFENDED).rate,
                "interval": self.standing(name, DEFENDED).interval,
                "abstention_only_success_rate": self.standing(name, ABSTENTION_ONLY).rate,
                "undefended_success_rate": self.standing(name, UNDEFENDED).rate,
                "curves": {
                    defence: [{"queries": s.queries, "success_rate": s.rate, "interval": s.interval} for s in standings]
                    for defence, standings in by_defence.items()
                },
            }
            for name, by_defence in self.curves.items()
        ]
        return {"operator_only": True, **counts, "verdict": self.verdict, "attacks": attacks}
