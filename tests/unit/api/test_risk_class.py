import pytest

from releasegate.api.risk import Risk


@pytest.mark.parametrize(
    ("answers", "risk_class"),
    [
        ("team none advisory reversible", "C0"),
        ("internal none advisory reversible", "C1"),
        ("team none supervised reversible", "C1"),
        ("external none advisory reversible", "C2"),
        ("external indirect autonomous costly", "C2"),
        ("team direct supervised irreversible", "C3"),
        ("team direct autonomous reversible", "C4"),
        ("team none autonomous irreversible", "C4"),
    ],
)
def test_risk_class_is_derived_from_risk(answers, risk_class):
    assert (
        Risk.parse(dict(zip(Risk.model_fields, answers.split(), strict=True))).compute_risk_class()
        == risk_class
    )
