import pytest

from releasegate.api.evidence import Evidence
from releasegate.errors import InputError


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ("new.csv", "spec.results: must be a mapping of fields, in braces or on indented lines"),
        ({"url": "x"}, "spec.results.uri: is required; spec.results.url: unknown field; check its spelling"),
        ([{"uri": "x"}, {}], "spec.results[1].uri: is required"),
    ],
)
def test_union_error_describes_only_the_matching_variant(results, message):
    with pytest.raises(InputError) as caught:
        Evidence.parse({"results": results})
    assert str(caught.value) == message
