"""Every kind of interval and certificate holds a known truth as often as it says, and would not at half its width.

The trials are seeded. Under other seeds, a true claim would raise a false alarm with a chance of harness.FALSE_ALARM.
"""

import pytest
from truths import harness


@pytest.mark.parametrize("case", harness.all_cases(), ids=lambda case: case.name)
def test_claims_hold_and_would_fail_if_halved(case):
    found = {coverage.claim: coverage for coverage in harness.run(case)}
    assert found, "The case printed no claim, so it tests nothing."
    assert {claim: (one.failures(), len(one.stretches)) for claim, one in found.items() if not one.holds()} == {}
    assert [claim for claim in case.tight if found[claim].holds(width=0.5)] == []
