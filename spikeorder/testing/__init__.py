"""The conformance suite: a backend matches every case exactly, or declines it in `check`.

from spikeorder.testing import assert_conforms, cases

@pytest.mark.parametrize("case", cases(), ids=str)
def test_my_backend(case):
    assert_conforms("my-backend", case)
"""

from spikeorder.testing.conformance import assert_conforms
from spikeorder.testing.generate import Case, cases, random_case
from spikeorder.testing.literal import reference

__all__ = ["Case", "assert_conforms", "cases", "random_case", "reference"]
